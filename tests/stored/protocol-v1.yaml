version: 1
name: stored
input: {size: 8, channels: 1}
data:
  train: {dataset: digits, split: train, classes: [0]}
  holdout: 0.25
  test: {dataset: digits, split: test, classes: [0], limit: 20}
  ood:
    ones: {dataset: digits, split: test, classes: [1], limit: 20, tier: near}
    eights: {dataset: digits, split: test, classes: [8], limit: 20, tier: near}
detectors: [distance]
