version: 1
extends: cifar10_airplane
description: >-
  The thesis's ablations on CIFAR-10's airplanes: the separation loss λ, the number of trials K, the timestep strategy
  and the score. All the sweeps but the first share the models trained with λ = 0.02. The rows no_extra_loss,
  separation_loss, margin_loss and classifier train networks of about one size for about the same time.
data:
  ood: {cifar100: null, fashion_mnist: null, dtd: null, places365: null, stl10: null, food101: null}
detectors:
  - {use: cdm, name: lambda, sweep: {separation: [0, 0.001, 0.01, 0.02, 0.05, 0.1]}}
  - {use: cdm, name: k, sweep: {trials: [1, 5, 10, 25, 50, 100]}}
  - {use: cdm, name: strategy, sweep: {timesteps: [uniform, stratified, mid_focus]}}
  - {use: cdm, name: score, sweep: {score_type: [difference, ratio, id_error]}}
  - {use: cdm, name: calibrated, params: {mode: calibrated}, diagram: true}
  # Steps differ in cost, so each row has its own number. Those of `quick` are timed; these are estimates.
  - {use: cdm, name: no_extra_loss, params: {separation: 0, training: {steps: 28000}}}
  - {use: cdm, name: separation_loss, params: {separation: 0.02, training: {steps: 14000}}}
  - {use: cdm, name: margin_loss, params: {separation: 0, margin: 2, sharpness: 10, span: [20, 150], training: {steps: 14000}}}
  - {use: cnn_classifier, name: classifier, params: {widths: [384, 768, 1280], training: {steps: 56000, batch_size: 128, lr: 0.001}}}
seeds: [42, 123, 456]
published:
  - {method: λ = 0, source: &thesis "Mohammed 2026, with 35.7M parameters", detector: "lambda[separation=0]", values: {within: 0.8025}}
  - {method: λ = 0.001, source: *thesis, detector: "lambda[separation=0.001]", values: {within: 0.9732}}
  - {method: λ = 0.01, source: *thesis, detector: "lambda[separation=0.01]", values: {within: 0.9866}}
  - {method: λ = 0.02, source: *thesis, detector: "lambda[separation=0.02]", values: {within: 0.9903}}
  - {method: λ = 0.05, source: *thesis, detector: "lambda[separation=0.05]", values: {within: 0.9851}}
  - {method: λ = 0.1, source: *thesis, detector: "lambda[separation=0.1]", values: {within: 0.9667}}
  - {method: K = 1, source: *thesis, detector: "k[trials=1]", values: {within: 0.9100}}
  - {method: K = 10, source: *thesis, detector: "k[trials=10]", values: {within: 0.9819}}
  - {method: K = 50, source: *thesis, detector: "k[trials=50]", values: {within: 0.9864}}
  - {method: ID error alone, source: *thesis, detector: "score[score_type=id_error]", values: {within: 0.783, svhn: 0.202}}

profiles:
  quick:  # short trainings of small networks
    data:
      holdout: 0.05
      ood: {within: {limit: 1000}, svhn: {limit: 300}}
    detectors:
      lambda:
        params: &small
          resolution: 16
          patch: 2
          widths: [32, 64]
          layers: 1
          attention: []
          groups: 8
          adagn: true
          trials: 25
          validation_draws: 4
          training: {steps: 1000, batch_size: 32, lr: 0.002, validations: 2}
        sweep: {separation: [0, 0.02, 0.1]}
      k: {params: *small, seeds: [42], sweep: {trials: [1, 5, 10, 25, 50]}}
      strategy: {params: {<<: *small, trials: 10}, seeds: [42]}
      score: {params: *small}
      calibrated: {params: {<<: *small, candidates: 16, calibration_samples: 500}, seeds: [42]}
      no_extra_loss:
        params: &lean
          lean: true
          resolution: 16
          widths: [16, 32, 64]
          layers: 1
          span: [100, 300]
          trials: 8
          timesteps: stratified
          validation_draws: 2
          training: {steps: 1300, batch_size: 32, lr: 0.002, validations: 2}
      separation_loss: {params: {<<: *lean, training: &dearer {steps: 1000, batch_size: 32, lr: 0.002, validations: 2}}}
      margin_loss: {params: {<<: *lean, span: [20, 150], training: *dearer}}
      classifier: {params: {resolution: 16, widths: [30, 60, 120], training: {steps: 1550, batch_size: 32, lr: 0.002, validations: 2}}}
  smoke:
    trial: true
    detectors:
      lambda:
        params: &tiny {<<: *small, trials: 4, candidates: 4, training: {steps: 30, batch_size: 32, lr: 0.002, validations: 1}}
        sweep: {separation: [0, 0.02]}
      k: {params: *tiny, sweep: {trials: [1, 4]}}
      strategy: {params: *tiny}
      score: {params: *tiny}
      calibrated: {params: *tiny}
      no_extra_loss: &brief {params: {<<: *lean, trials: 2, training: {steps: 10, batch_size: 32, lr: 0.002, validations: 1}}}
      separation_loss: *brief
      margin_loss: {params: {<<: *lean, span: [20, 150], trials: 2, training: {steps: 10, batch_size: 32, validations: 1}}}
      classifier: {params: {resolution: 16, widths: [30, 60, 120], training: {steps: 10, batch_size: 32}}}
    seeds: [42, 123]
  paper: {}
