# Needs the extra `pytorch-ood`.
extends: cifar10_ood
name: pytorch_ood
description: pytorch-ood's detectors with their default settings, on a public CIFAR-10 ResNet-20.
detectors:
  - pytorch_ood_energybased
  - pytorch_ood_entropy
  - pytorch_ood_gen
  - pytorch_ood_klmatching
  - pytorch_ood_maxlogit
  - pytorch_ood_maxsoftmax
  - pytorch_ood_openmax
  - pytorch_ood_temperaturescaling
  - pytorch_ood_dice
  - pytorch_ood_fdbd
  - pytorch_ood_gmm
  - pytorch_ood_knn
  - pytorch_ood_lts
  - pytorch_ood_mahalanobis
  - pytorch_ood_nci
  - pytorch_ood_nnguide
  - pytorch_ood_pnml
  - pytorch_ood_rmd
  - pytorch_ood_she
  - pytorch_ood_vim
  - pytorch_ood_ash
  - pytorch_ood_gram
  - pytorch_ood_multimahalanobis
  - pytorch_ood_rankfeat
  - pytorch_ood_react
  - pytorch_ood_scale
  - pytorch_ood_vra
  - pytorch_ood_gradnorm
  - pytorch_ood_graduncertainty
  - pytorch_ood_mahalanobisodin
  - pytorch_ood_nacue
  - pytorch_ood_odin
published: []
profiles:
  smoke:
    trial: true
  quick:
    data:
      train: {limit: 5000}
      validation: {limit: 400}
      test: {limit: 1000}
      ood: {cifar100: {limit: 500}, svhn: {limit: 500}, dtd: null, miniplaces: null, tiny_imagenet: null, food101: null}
  paper: {}
