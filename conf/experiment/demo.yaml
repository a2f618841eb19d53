# @package _global_
alpha:
  mean: 10

experiment:
  name: demo
  title: A quarter of the patterns, at ten photons a pixel
  runs:
    - net: [pi, sc, dsc, dcnet, universal]
  test:
    alpha: [10]
