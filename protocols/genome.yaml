# Get the data from https://github.com/google-research/google-research/tree/master/genomics_ood and put its folders in
# <data>/genomics_ood. Any `path` may instead be a FASTA file, or a folder with one FASTA file for each class.
version: 1
name: genome
description: >-
  Ren et al.'s bacterial genomes: reads of 250 bases from ten known classes, against sixty classes discovered later.
input: {kind: sequence, size: 250, alphabet: ACGT}
data:
  train: {path: $DATA/genomics_ood/before_2011_in_tr}
  holdout: 0.05
  test: {path: $DATA/genomics_ood/after_2016_in_test}
  ood:
    new_classes: {path: $DATA/genomics_ood/after_2016_ood_test, tier: near}
backbones:
  resnet: {use: resnet1d, depth: 34}
detectors:
  - {use: logit_flow, diagram: true}
  - energy_flow
  - msp
  - odin
  - energy
  - mahalanobis
  - ensemble
  - {use: likelihood_ratio, params: {mutation: 0.1}}
published:
  - {method: Logit flow, source: &flow Hiding in a Plain Sight (the flow paper), detector: logit_flow, values: {new_classes: 0.841}}
  - {method: Likelihood ratio, source: *flow, detector: likelihood_ratio, values: {new_classes: 0.755}}
  - {method: ODIN, source: *flow, detector: odin, values: {new_classes: 0.697}}
  - {method: Ensemble of five, source: *flow, detector: ensemble, values: {new_classes: 0.682}}
  - {method: Mahalanobis, source: *flow, detector: mahalanobis, values: {new_classes: 0.525}}

profiles:
  quick:
    data:
      train: {limit: 100000}
      test: {limit: 5000}
      ood: {new_classes: {limit: 5000}}
    backbones:
      resnet: {depth: 18, width: 16, training: {epochs: 2, validations: 4}}
    detectors:
      likelihood_ratio: {params: {width: 64, training: {steps: 2000}}}
  smoke:  # on the validation years, which are all that the benchmark's small sample has
    trial: true
    data:
      train: {limit: 1000}
      test: {path: $DATA/genomics_ood/between_2011-2016_in_val, limit: 300}
      ood: {new_classes: {path: $DATA/genomics_ood/between_2011-2016_ood_val, limit: 300}}
    backbones:
      resnet: {depth: 18, width: 8, training: {steps: 60, batch_size: 64, lr: 0.005, validations: 2}}
    detectors:
      logit_flow: &brief {params: {training: {steps: 40}}}
      energy_flow: *brief
      ensemble: {params: {members: 2}}
      likelihood_ratio: {params: {training: {steps: 20, validations: 1}}}
  paper:
    backbones:
      resnet: {training: {epochs: 100, validations: 100, patience: 10}}
    detectors:
      likelihood_ratio: {params: {width: 2000, training: {steps: 900000, batch_size: 100, lr: 0.0005, validations: 90}}}
    seeds: [0, 1, 2]
