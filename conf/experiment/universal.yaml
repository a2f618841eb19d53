# @package _global_
defaults:
  - override /protocol: published

experiment:
  name: universal
  title: One shipped network against the best of the paper's eleven
  published_best: table2
  baseline: universal
  runs:
    - net: dcnet
      alpha.mean: [2, 5, 10, 50, 2500]
    - net: universal
  test:
    alpha: [2, 5, 10, 50, 2500]
