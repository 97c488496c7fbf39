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

profiles:
  quick: {}
  smoke:
    input: {size: 32}
    detectors:
      stfpm: {params: {training: {steps: 4}}}
      autoencoder: {params: {training: {steps: 4}}}
  paper:
    input: {size: 256}
    detectors: [patchcore, padim, stfpm, autoencoder]
