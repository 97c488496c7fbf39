# The data is downloaded (Larson et al. 2019, CC BY 3.0). It needs the extra `transformers`.
version: 1
name: clinc150
description: >-
  Queries to a virtual assistant in 150 intents, against queries that are out of its scope, with the frozen sentence
  encoder all-MiniLM-L6-v2 under a linear head that is trained on the intents.
input: {kind: text}
data:
  train: {dataset: clinc150, split: train}
  validation: {dataset: clinc150, split: val}
  test: {dataset: clinc150, split: test}
  ood:
    out_of_scope: {dataset: clinc150, split: oos_test, tier: near}
backbones:
  minilm: {use: sentence_probe, model: sentence-transformers/all-MiniLM-L6-v2}
detectors:
  - knn
  - {use: knn, name: nearest, params: {k: 1}}
  - mahalanobis
  - relative_mahalanobis
  - msp
  - maxlogit
  - energy
  - gen
  - vim
  - nnguide

profiles:
  quick: {}
  paper:
    seeds: [0, 1, 2]
  smoke:
    trial: true
    data:
      train: {limit: 600}
      validation: {limit: 150}
      test: {limit: 150}
      ood: {out_of_scope: {limit: 100}}
