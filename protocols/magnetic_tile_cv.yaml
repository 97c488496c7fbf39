# The photographs are at https://github.com/abin24/Magnetic-tile-defect-datasets. (the dot is part of the address).
# Put them in <data>/magnetic_tile with a labels.csv of file, quality (good or bad), defect, part and mask.
# Each tile was photographed at about six exposures, and the set has no part numbers. Start a new part wherever the frame
# number in the sorted file names jumps by more than 100; a split by row would leak.
version: 1
name: magnetic_tile_cv
description: Photographs of magnetic tiles, in five folds that keep all the exposures of a tile together.
input: {size: 128, resize: stretch}
data:
  table:
    path: $DATA/magnetic_tile/labels.csv
    label: quality
    good: good
    group: part
    defect: defect
    mask: mask
    credit: Huang, Qiu and Yuan
  folds: 5
  holdout: 0.15
backbones:
  r18: {use: timm, model: resnet18.a1_in1k}
detectors:
  - patchcore
  - padim
  - {use: knn, params: {k: 2}}
  - linear_probe
seeds: [42]

profiles:
  quick: {}
  smoke:
    input: {size: 32}
    data: {folds: 2}
  paper:
    input: {size: 224}
