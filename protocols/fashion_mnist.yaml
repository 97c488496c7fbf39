version: 1
name: fashion_mnist
description: Fashion-MNIST is in-distribution and MNIST is not. The classifier is the flow paper's small CNN.
input: {size: 28, channels: 1}
data:
  train: {dataset: fashion_mnist, split: train}
  holdout: 0.05
  test: {dataset: fashion_mnist, split: test}
  ood:
    mnist: {dataset: mnist, split: test, tier: far}
backbones:
  cnn: {use: small_cnn, training: {epochs: 3, lr: 0.003, validations: 3}}
detectors:
  - {use: logit_flow, diagram: true}
  - energy_flow
  - {use: energy_flow, name: energy_flow_unweighted, params: {density: 1, background: 1}}
  - msp
  - temperature_msp
  - odin
  - energy
  - mahalanobis
  - knn
  - {use: ensemble, seeds: [0]}
  - {use: likelihood_ratio, seeds: [0], params: {mutation: 0.3, training: {steps: 600, validations: 2}}}
  - use: logit_flow
    name: flow_masks
    seeds: [0]
    sweep: {mask: [alternating, halves, single], repetitions: [1, 2, 3, 4]}
  - use: logit_flow
    name: flow_share
    seeds: [0]
    sweep: {data_share: [0.001, 0.01, 0.1, 0.25, 0.5]}
seeds: [0, 1, 2]
published:
  - {method: Logit flow, source: &flow Hiding in a Plain Sight (the flow paper), detector: logit_flow, values: {mnist: 0.992}}
  - {method: Likelihood ratio, source: *flow, detector: likelihood_ratio, values: {mnist: 0.994}}
  - {method: Mahalanobis, source: *flow, detector: mahalanobis, values: {mnist: 0.942}}
  - {method: Ensemble of five, source: *flow, detector: ensemble, values: {mnist: 0.839}}
  - {method: ODIN, source: *flow, detector: odin, values: {mnist: 0.752}}

profiles:
  quick: {}
  smoke:
    trial: true
    data:
      train: {limit: 3000}
      test: {limit: 300}
      ood: {mnist: {limit: 300}}
    backbones:
      cnn: {training: {steps: 60}}
    detectors:
      logit_flow: &brief {params: {training: {steps: 40}}}
      energy_flow: *brief
      energy_flow_unweighted: *brief
      ensemble: {params: {members: 2}}
      likelihood_ratio: {params: {training: {steps: 20}}}
      flow_masks: {<<: *brief, sweep: {repetitions: [1]}}
      flow_share: {<<: *brief, sweep: {data_share: [0.1, 0.5]}}
    seeds: [0]
  paper:
    backbones:
      cnn: {training: {epochs: 20, validations: 20}}
    detectors:
      ensemble: {seeds: null}
      likelihood_ratio: {seeds: null, params: {width: 128, layers: 10, mixtures: 5, training: {steps: 50000, lr: 0.001, validations: 25}}}
      flow_masks: {seeds: null}
      flow_share: {seeds: null}
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
