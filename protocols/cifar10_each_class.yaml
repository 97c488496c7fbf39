version: 1
extends: cifar10_airplane
description: >-
  Each of CIFAR-10's classes is in-distribution in turn, and the other nine are its outliers. Every figure is a mean over
  the ten.
data:
  for_each: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  train: {classes: [$each]}
  outliers: {exclude: [$each]}
  test: {classes: [$each]}
  ood:
    within: {exclude: [$each]}
    stl10: null
published: []

profiles:
  smoke:
    trial: true
    data:
      for_each: [airplane, automobile]
      ood: {cifar100: null, fashion_mnist: null, dtd: null}
  quick: {}  # ten times cifar10_airplane's training
  paper: {}
