# Point --data at an OpenOOD checkout, after its own download script has fetched the data and the checkpoints.
# This protocol has run only on generated files in that layout, not on the real sets.
version: 1
name: openood_cifar100
description: OpenOOD v1.5's CIFAR-100 benchmark, from its own image lists, images and checkpoints.
input: {size: 32, resize: crop, interpolation: bilinear, decoder: pillow}
data:
  train: {path: $DATA/data/benchmark_imglist/cifar100/train_cifar100.txt, root: &root $DATA/data/images_classic}
  validation: {path: $DATA/data/benchmark_imglist/cifar100/val_cifar100.txt, root: *root}
  tuning: {path: $DATA/data/benchmark_imglist/cifar100/val_tin.txt, root: *root}
  reserve: false  # OpenOOD tunes on all of its validation images, which leaves tuned rows without a threshold
  test: {path: $DATA/data/benchmark_imglist/cifar100/test_cifar100.txt, root: *root}
  ood:
    cifar10: {path: $DATA/data/benchmark_imglist/cifar100/test_cifar10.txt, root: *root, tier: near}
    tiny_imagenet: {path: $DATA/data/benchmark_imglist/cifar100/test_tin.txt, root: *root, tier: near}
    mnist: {path: $DATA/data/benchmark_imglist/cifar100/test_mnist.txt, root: *root, tier: far}
    svhn: {path: $DATA/data/benchmark_imglist/cifar100/test_svhn.txt, root: *root, tier: far}
    dtd: {path: $DATA/data/benchmark_imglist/cifar100/test_texture.txt, root: *root, tier: far}
    places365: {path: $DATA/data/benchmark_imglist/cifar100/test_places365.txt, root: *root, tier: far}
headline: mean:near
metrics: [aupr_in_trapezoid, aupr_out_trapezoid]
backbones:
  resnet18:
    use: resnet
    depth: 18
    mean: [0.5071, 0.4867, 0.4408]
    std: [0.2675, 0.2565, 0.2761]
    weights: "$DATA/results/cifar100_resnet18_32x32_base_e100_lr0.1_default/s{seed}/best.ckpt"
seeds: [0, 1, 2]
detectors:
  - msp
  - energy
  - maxlogit
  - mahalanobis
  - mahalanobis_pp
  - relative_mahalanobis
  - nnguide
  - {use: vim, params: {dimensions: 256}}
  - {use: odin, tune: {temperature: [1, 10, 100, 1000], epsilon: [0.0014, 0.0028]}}
  - {use: knn, tune: {k: [50, 100, 200, 500, 1000]}}
  - {use: react, tune: {percentile: [0.85, 0.9, 0.95, 0.99]}}
  - {use: ash, params: {variant: b, percentile: 0.9}}
  - {use: scale, tune: {percentile: [0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}}
  - {use: fdbd, tune: {divisor: [distance, norm]}}
  - {use: nci, tune: {alpha: [0.0001, 0.001, 0.01, 0.1]}}
  - {use: adascale, params: {low: 0.6}, tune: {high: [0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99]}}
published:
  - {method: AdaSCALE-A, source: "Regmi 2025, on OpenOOD v1.5", detector: adascale, values: {"mean:near": 0.8104, "mean:far": 0.8184}}

profiles:
  paper: {}
  quick:
    data:
      ood: {cifar10: &some {limit: 2000}, tiny_imagenet: *some, mnist: *some, svhn: *some, dtd: *some, places365: *some}
    detectors:
      odin: {tune: null}
      adascale: {params: {low: 0.75}, tune: null}
    seeds: [0]
  smoke:
    trial: true
    data:
      train: {limit: 2000}
      validation: &few {limit: 50}
      tuning: *few
      test: *few
      ood: {cifar10: *few, tiny_imagenet: *few, mnist: *few, svhn: *few, dtd: *few, places365: *few}
    detectors:
      odin: {tune: {temperature: [1000]}}
      knn: {tune: {k: [1, 5]}}
    seeds: [0]
