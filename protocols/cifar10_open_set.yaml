version: 1
name: cifar10_open_set
description: >-
  Open-set CIFAR-10. In each of five random splits a classifier is trained on six known classes, and the test images of
  the other four are unknown. Every figure is a mean over the splits.
input: {size: 32}
data:
  for_each: {classes: 4, splits: 5}
  train: {dataset: cifar10, split: train, exclude: [$each]}
  test: {dataset: cifar10, split: test, exclude: [$each]}
  ood:
    unknown: {dataset: cifar10, split: test, classes: [$each]}
  holdout: 0.04
backbones:
  classifier:
    use: cifar_resnet
    depth: 8
    mean: [0.5, 0.5, 0.5]  # statistics of all of CIFAR-10 would include the unknown classes
    std: [0.25, 0.25, 0.25]
    flip: true
detectors: [msp, maxlogit, energy, gen, react, knn, mahalanobis, relative_mahalanobis, vim]
seeds: [0]

profiles:
  smoke:
    trial: true
    data:
      for_each: {splits: 2}
      train: {limit: 1500}
      test: {limit: 300}
      ood: {unknown: {limit: 200}}
    backbones:
      classifier: {training: {steps: 60, batch_size: 64, validations: 1}}
  quick:
    description: >-
      Open-set CIFAR-10. In each of five random splits a classifier is trained on six known classes, and the test images
      of the other four are unknown. Every figure is a mean over the splits. The classifier is very small: a ResNet-8 of
      75,000 parameters, trained for only three epochs on 7,680 of the 30,000 images. So the figures are far below those
      of papers, and a well-trained classifier may rank the detectors in another order.
    data:
      train: {limit: 8000}
    backbones:
      classifier:
        training: {epochs: 3, batch_size: 64, optimizer: adamw, lr: 0.01, weight_decay: 0.05, warmup: 0.1, validations: 2}
  paper:
    backbones:
      classifier: {use: resnet, depth: 18, shift: 4, training: {epochs: 100}}
