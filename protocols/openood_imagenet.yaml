# Point --data at an OpenOOD checkout, after its own download script has fetched the data and the checkpoints.
# That script fetches no training images. Without them, choose rows that fit nothing, as with `--only msp,energy`.
# This protocol has run only on generated files in that layout, not on the real sets.
version: 1
name: openood_imagenet
description: OpenOOD v1.5's ImageNet-1k benchmark, from its own image lists, images and checkpoints.
input: {size: 224, resize_to: 256, interpolation: bilinear, decoder: pillow}
data:
  train: {path: $DATA/data/benchmark_imglist/imagenet/train_imagenet.txt, root: &root $DATA/data/images_largescale}
  validation: {path: $DATA/data/benchmark_imglist/imagenet/val_imagenet.txt, root: *root}
  tuning: {path: $DATA/data/benchmark_imglist/imagenet/val_openimage_o.txt, root: *root}
  reserve: false  # OpenOOD tunes on all of its validation images, which leaves tuned rows without a threshold
  test: {path: $DATA/data/benchmark_imglist/imagenet/test_imagenet.txt, root: *root}
  ood:
    ssb_hard: {path: $DATA/data/benchmark_imglist/imagenet/test_ssb_hard.txt, root: *root, tier: near}
    ninco: {path: $DATA/data/benchmark_imglist/imagenet/test_ninco.txt, root: *root, tier: near}
    inaturalist: {path: $DATA/data/benchmark_imglist/imagenet/test_inaturalist.txt, root: *root, tier: far}
    dtd: {path: $DATA/data/benchmark_imglist/imagenet/test_textures.txt, root: $DATA/data/images_classic, tier: far}
    openimage_o: {path: $DATA/data/benchmark_imglist/imagenet/test_openimage_o.txt, root: *root, tier: far}
headline: mean:near
metrics: [aupr_in_trapezoid, aupr_out_trapezoid]
backbones:
  resnet50:
    use: torchvision
    model: resnet50
    weights: $DATA/results/pretrained_weights/resnet50_imagenet1k_v1.pth
detectors:
  - msp
  - energy
  - maxlogit
  - mahalanobis
  - mahalanobis_pp
  - relative_mahalanobis
  - nnguide
  - {use: vim, params: {dimensions: 1000}}
  - {use: odin, tune: {temperature: [1, 10, 100, 1000], epsilon: [0.0014, 0.0028]}}
  - {use: knn, tune: {k: [50, 100, 200, 500, 1000]}}
  - {use: react, tune: {percentile: [0.85, 0.9, 0.95, 0.99]}}
  - {use: ash, params: {variant: b, percentile: 0.9}}
  - {use: scale, tune: {percentile: [0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}}
  - {use: fdbd, tune: {divisor: [distance, norm]}}
  - {use: nci, tune: {alpha: [0.0001, 0.001, 0.01, 0.1]}}
  - {use: adascale, params: {low: 0.6}, tune: {high: [0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99]}}
published:
  - {method: AdaSCALE-A, source: "Regmi 2025, on OpenOOD v1.5", detector: adascale, values: {"mean:near": 0.8442, "mean:far": 0.9727}}

profiles:
  paper: {}
  quick:
    data:
      train: {limit: 20000}
      test: {limit: 5000}
      ood: {ssb_hard: &some {limit: 2000}, ninco: *some, inaturalist: *some, dtd: *some, openimage_o: *some}
    detectors:
      odin: {tune: null}
      adascale: {params: {low: 0.75}, tune: null}
    seeds: [0]
  full_spectrum:
    data:
      shifted:
        imagenet_v2: {path: $DATA/data/benchmark_imglist/imagenet/test_imagenet_v2.txt, root: *root}
        imagenet_c: {path: $DATA/data/benchmark_imglist/imagenet/test_imagenet_c.txt, root: *root, resize_to: 224}
        imagenet_r: {path: $DATA/data/benchmark_imglist/imagenet/test_imagenet_r.txt, root: *root}
  smoke:
    trial: true
    data:
      train: {limit: 2000}
      validation: &few {limit: 50}
      tuning: *few
      test: *few
      ood: {ssb_hard: *few, ninco: *few, inaturalist: *few, dtd: *few, openimage_o: *few}
    detectors:
      odin: {tune: {temperature: [1000]}}
      knn: {tune: {k: [1, 5]}}
    seeds: [0]
