# @package _global_
defaults:
  - override /protocol: published

experiment:
  name: table1
  title: "Table I: completion with and without denoising"
  published: table1
  runs:
    - net: [sc, dsc]
  test:
    alpha: [2, 5, 10, 50, 2500]
