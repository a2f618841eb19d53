# @package _global_
defaults:
  - override /protocol: published

experiment:
  name: table2
  title: "Table II: networks trained at one noise level and tested at the others"
  published: table2
  baseline: dcnet α=50
  runs:
    - net: cnet
    - net: [ncnet, dcnet]
      alpha.mean: [2, 5, 10, 50, 2500]
  test:
    alpha: [2, 5, 10, 50, 2500]
