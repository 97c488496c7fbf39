# Needs the data that magnetic_tile_cv.yaml describes.
extends: magnetic_tile_cv
name: anomalib_tiles
description: More of anomalib's models on the magnetic tiles, in folds that keep all the exposures of a tile together.
input: {size: 128}
backbones: {dino: null}
detectors: [dfm, dfkde, fre, fastflow, reverse_distillation]
profiles:
  smoke:
    trial: true
    input: {size: 32}
    detectors:
      fre: &brief {params: {training: {steps: 4}}}
      fastflow: *brief
      reverse_distillation: *brief
  quick:
    data: {folds: 2}
    detectors:
      fre: {params: {training: {steps: 300}}}
      fastflow: {params: {flow_steps: 4, training: {steps: 100, batch_size: 8}}}
      reverse_distillation: {params: {training: {steps: 80, batch_size: 8}}}
  paper:
    input: {size: 224}
