# @package _global_
dataset:
  test_images: 256

experiment:
  name: sampling
  title: How many patterns should I measure?
  notes: >-
    At a fixed α, more patterns take more time and more light. At a fixed total of photons, they
    share the same light.
  x_axis: M
  runs:
    - net: [dsc_exact, universal]
      sampling.M: [128, 256, 512, 1024, 2048, 4096]
  test:
    alpha: [2, 10, 50]
    photons: [2048, 10240, 51200]   # α = 2, 10 and 50 at M = 1024
