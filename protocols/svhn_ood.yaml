version: 1
name: svhn_ood
description: SVHN's house numbers are in-distribution, and every detector reads the same classifier, trained on them.
input: {size: 32}
data:
  train: {dataset: svhn, split: train}
  holdout: 0.04
  test: {dataset: svhn, split: test}
  ood:
    cifar10: {dataset: cifar10, split: test, tier: far}
    # The folders that the authors of ODIN distribute.
    isun: {path: $DATA/iSUN, tier: far, optional: true}
    lsun_resize: {path: $DATA/LSUN_resize, tier: far, optional: true}
    tiny_imagenet_resize: {path: $DATA/Imagenet_resize, tier: far, optional: true}
detectors: [msp, odin, energy, mahalanobis, knn, gram, {use: logit_flow, diagram: true}, energy_flow]
published:
  - method: Logit flow
    source: &flow Hiding in a Plain Sight (the flow paper), on a ResNet-34
    detector: logit_flow
    values: {cifar10: 0.994, isun: 1.0, lsun_resize: 1.0, tiny_imagenet_resize: 0.995}
  - {method: MSP, source: *flow, detector: msp, values: {cifar10: 0.929, isun: 0.922, lsun_resize: 0.916, tiny_imagenet_resize: 0.935}}
  - {method: ODIN, source: *flow, detector: odin, values: {cifar10: 0.921, isun: 0.914, lsun_resize: 0.894, tiny_imagenet_resize: 0.920}}
  - {method: Mahalanobis, source: *flow, detector: mahalanobis, values: {cifar10: 0.993, isun: 0.998, lsun_resize: 0.999, tiny_imagenet_resize: 0.999}}
  - {method: Gram, source: *flow, detector: gram, values: {cifar10: 0.973, isun: 0.998, lsun_resize: 0.998, tiny_imagenet_resize: 0.997}}

profiles:
  quick:
    backbones:
      resnet: &small {use: cifar_resnet, depth: 20, mean: [0.45], std: [0.2], shift: 2, training: {epochs: 3, validations: 3}}
    data:
      test: {limit: 10000}
  smoke:
    trial: true
    backbones:
      resnet: {<<: *small, depth: 8, training: {steps: 30, validations: 1}}
    data:
      train: {limit: 1000}
      test: {limit: 200}
      ood: {cifar10: {limit: 200}, isun: {limit: 200}, lsun_resize: {limit: 200}, tiny_imagenet_resize: {limit: 200}}
    detectors:
      logit_flow: &brief {params: {training: {steps: 40}}}
      energy_flow: *brief
  paper:
    backbones:
      resnet: {use: resnet, depth: 34, mean: [0.45], std: [0.2], shift: 4, training: {epochs: 100}}
    seeds: [0, 1, 2]
