# @package _global_
defaults:
  - override /prior: spectral
  - override /net: universal

dataset:
  size: 32
  test_images: 256

alpha:
  spread: 0

experiment:
  name: design
  title: Masks at an equal total exposure
  notes: >-
    The budget is the photons that one white pixel would give if it were on throughout. At each
    budget, each kind of masks has the number that dcnet-plan finds best for it, and the time of its
    reference masks is counted. An adaptive scan has as many as Walsh pairs. The paper's detector has a read noise of 34 photons.
  runs:
    - plan: [walsh, raster, random, designed, compact, adaptive]
      detector: [ideal, paper]
  test:
    budget: [5120, 20480, 81920]
