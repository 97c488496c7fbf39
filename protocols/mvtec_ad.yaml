# MVTec AD with its official split: one fold for each category that is in the folder.
# For one category: --set 'data.table.path=$DATA/mvtec_ad/bottle'
version: 1
name: mvtec_ad
description: MVTec AD with its official split. Each category is a fold, and a tenth of its training images set the threshold.
input: {size: 128, resize: stretch}
data:
  table:
    path: $DATA/mvtec_ad
    good: good
    defect: defect
    mask: mask
    split: split
    category: category
    by: [category]
    official: {good: 4096, bad: 1258}
    credit: Bergmann et al. 2019 (CC BY-NC-SA 4.0)
    by_hand: >-
      Get MVTec AD from https://www.mvtec.com/company/research/datasets/mvtec-ad and unpack it there, so that it holds
      bottle/train/good and so on (--data or OODBENCH_DATA sets the parent folder).
  holdout: 0.1
backbones:
  r18: {use: timm, model: resnet18.a1_in1k}
detectors:
  - patchcore
  - padim
  - {use: stfpm, params: {training: {steps: 120, batch_size: 16}}}
  - {use: autoencoder, params: {widths: [16, 32, 64, 64], training: {steps: 400, batch_size: 16, lr: 0.002}}}
  - {use: knn, params: {k: 2}}
seeds: [42]
published:
  - {method: PatchCore, source: &anomalib "anomalib's documentation, with ResNet-18", detector: patchcore, values: {"by:category=bottle": 1}}
  - {method: PaDiM, source: *anomalib, detector: padim, values: {"by:category=bottle": 0.994}}
  - {method: STFPM, source: *anomalib, detector: stfpm, values: {"by:category=bottle": 0.979}}
  - {method: PatchCore, source: &papers "Roth et al. 2022 and Guo et al. 2025, over all 15 categories", detector: patchcore_wide, values: {test: 0.992}}
  - {method: Dinomaly, source: *papers, detector: dinomaly, values: {test: 0.996}}

profiles:
  quick: {}
  smoke:
    trial: true
    input: {size: 32}
    detectors:
      stfpm: {params: {training: {steps: 4}}}
      autoencoder: {params: {training: {steps: 4}}}
  paper:
    input: {size: 256}
    detectors: [patchcore, padim, stfpm, autoencoder]
  dinov2:  # the methods on DINOv2 beside those on ResNet-18, for a CPU
    input: {size: 336}
    backbones:
      r18: {size: 256}
      dino: {use: dinov2, size: null}
    default_backbone: r18
    detectors: [patch_neighbours, patch_gaussian, anomaly_dino, patchcore, padim]
  published:  # each method's own network, size and training, for a GPU. Images are resized, never cropped
    input: {size: 448}
    backbones:
      r18: {size: 256}
      wide: {use: timm, model: wide_resnet50_2.tv_in1k, size: 256}
      dino: {use: dinov2, size: null}
      base: {use: dinov2, model: base, registers: true, size: 392}
    default_backbone: r18
    detectors:
      - patchcore
      - padim
      - stfpm
      - {use: patchcore, name: patchcore_wide, backbone: wide, params: {memory_gb: 8}}
      - {use: patch_neighbours, backbone: dino}
      - {use: anomaly_dino, backbone: dino, params: {bank: null, memory_gb: 8}}
      - {use: dinomaly, backbone: base}
