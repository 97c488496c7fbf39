# VisA with its official one-class split: one fold for each category that is in the folder.
# For one category: --set 'data.table.path=$DATA/visa/fryum'
version: 1
name: visa
description: VisA with its official split. Each category is a fold, and a tenth of its training images set the threshold.
input: {size: [336, 504], resize: stretch}
data:
  table:
    path: $DATA/visa
    good: good
    defect: defect
    mask: mask
    split: split
    category: category
    by: [category]
    official: {good: 9621, bad: 1200}
    credit: Zou et al. 2022 (CC BY 4.0)
    by_hand: >-
      Get VisA from https://github.com/amazon-science/spot-diff and unpack it there, so that it holds split_csv/1cls.csv
      and a folder for each category. A copy in MVTec's layout is read too (--data or OODBENCH_DATA sets the parent folder).
  holdout: 0.1
  keep_folds: true
backbones:
  dino: {use: dinov2, size: null}
detectors: [patch_neighbours, patch_gaussian, anomaly_dino]
seeds: [42]
published:
  - {method: "AnomalyDINO, 1 image", source: &damm "Damm et al. 2025, with DINOv2-small at 448 px", detector: "anomaly_dino[shots=1]", values: {"by:category=fryum": 0.9565}}
  - {method: "AnomalyDINO, 4 images", source: *damm, detector: "anomaly_dino[shots=4]", values: {"by:category=fryum": 0.9745}}
  - {method: "AnomalyDINO, 16 images", source: *damm, detector: "anomaly_dino[shots=16]", values: {"by:category=fryum": 0.9809}}
  - {method: Dinomaly, source: "Guo et al. 2025, over all 12 categories", values: {test: 0.987}}

profiles:
  quick: {}
  smoke:
    trial: true
    input: {size: [56, 84]}
  shots:
    data: {shots: [1, 4, 16]}
    seeds: [42, 123, 456]
  paper:  # for a GPU
    input: {size: [448, 672]}
    backbones:
      base: {use: dinov2, model: base, registers: true, size: 392}
    default_backbone: dino
    detectors:
      - patch_neighbours
      - patch_gaussian
      - {use: anomaly_dino, params: {mask: true}}
      - {use: dinomaly, backbone: base}
