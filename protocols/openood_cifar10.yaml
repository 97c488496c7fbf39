# Point --data at an OpenOOD checkout, after its own download script has fetched the data and the CIFAR-10 checkpoints.
version: 1
name: openood_cifar10
description: OpenOOD v1.5's CIFAR-10 benchmark, from its own image lists, images and checkpoint.
input: {size: 32, resize: crop, interpolation: bilinear, decoder: pillow}
data:
  train: {path: $DATA/data/benchmark_imglist/cifar10/train_cifar10.txt, root: &root $DATA/data/images_classic}
  validation: {path: $DATA/data/benchmark_imglist/cifar10/val_cifar10.txt, root: *root}
  tuning: {path: $DATA/data/benchmark_imglist/cifar10/val_tin.txt, root: *root}
  reserve: false  # OpenOOD tunes on all of its validation images, which leaves tuned rows without a threshold
  test: {path: $DATA/data/benchmark_imglist/cifar10/test_cifar10.txt, root: *root}
  ood:
    cifar100: {path: $DATA/data/benchmark_imglist/cifar10/test_cifar100.txt, root: *root, tier: near}
    tiny_imagenet: {path: $DATA/data/benchmark_imglist/cifar10/test_tin.txt, root: *root, tier: near}
    mnist: {path: $DATA/data/benchmark_imglist/cifar10/test_mnist.txt, root: *root, tier: far}
    svhn: {path: $DATA/data/benchmark_imglist/cifar10/test_svhn.txt, root: *root, tier: far}
    dtd: {path: $DATA/data/benchmark_imglist/cifar10/test_texture.txt, root: *root, tier: far}
    places365: {path: $DATA/data/benchmark_imglist/cifar10/test_places365.txt, root: *root, tier: far}
headline: mean:near
metrics: [aupr_in_trapezoid, aupr_out_trapezoid]
backbones:
  resnet18:  # OpenOOD has three: s0, s1 and s2
    use: resnet
    depth: 18
    mean: [0.4914, 0.4822, 0.4465]
    std: [0.2470, 0.2435, 0.2616]
    weights: $DATA/results/cifar10_resnet18_32x32_base_e100_lr0.1_default/s0/best.ckpt
detectors:
  - msp
  - energy
  - maxlogit
  - mahalanobis
  - relative_mahalanobis
  - vim
  - {use: odin, tune: {temperature: [1, 10, 100, 1000], epsilon: [0.0014, 0.0028]}}
  - {use: knn, tune: {k: [50, 100, 200, 500, 1000]}}
  - {use: react, tune: {percentile: [0.85, 0.9, 0.95, 0.99]}}
  - {use: ash, params: {variant: b, percentile: 0.9}}
  - {use: logit_flow, diagram: true}
  - energy_flow
published:
  - {method: MSP, source: &openood "OpenOOD v1.5, mean of three checkpoints", detector: msp, values: {"mean:near": 0.8803, "mean:far": 0.9073}}
  - {method: ODIN, source: *openood, detector: odin, values: {"mean:near": 0.8287, "mean:far": 0.8796}}
  - {method: Mahalanobis, source: *openood, detector: mahalanobis, values: {"mean:near": 0.8420, "mean:far": 0.8972}}
  - {method: Energy, source: *openood, detector: energy, values: {"mean:near": 0.8758, "mean:far": 0.9121}}
  - {method: KNN, source: *openood, detector: knn, values: {"mean:near": 0.9064, "mean:far": 0.9296}}

profiles:
  paper: {}
  quick:
    data:
      ood: {cifar100: &some {limit: 2000}, tiny_imagenet: *some, mnist: *some, svhn: *some, dtd: *some, places365: *some}
    detectors:
      odin: {tune: null}
  smoke:
    trial: true
    data:
      train: {limit: 500}
      validation: &few {limit: 50}
      tuning: *few
      test: *few
      ood: {cifar100: *few, tiny_imagenet: *few, mnist: *few, svhn: *few, dtd: *few, places365: *few}
    detectors:
      odin: {tune: {temperature: [1000]}}
      knn: {tune: {k: [1, 5]}}
      logit_flow: &brief {params: {training: {steps: 40}}}
      energy_flow: *brief
