extends: digits
name: example
detectors:
  - msp
  - energy
  - {use: knn, params: {k: 5}}
  - example
