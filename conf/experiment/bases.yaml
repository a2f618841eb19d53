# @package _global_
defaults:
  - override /prior: spectral

dataset:
  test_images: 256

experiment:
  name: bases
  title: Bases at an equal number of photons
  notes: >-
    At equal α, the same photons reach the mirrors, and sparse patterns throw most of them away.
    At an equal total, the same photons reach the detector, so sparse patterns get a far
    brighter source.
  runs:
    - net: dsc_exact
      sampling.basis: [walsh, hadamard, dct, fourier, haar]
    - net: dsc_exact
      sampling.basis: raster
      sampling.order: random
  test:
    alpha: [2, 10, 50]
    photons: [2048, 10240, 51200]   # α = 2, 10 and 50 for 1024 Walsh patterns
