# @package _global_
defaults:
  - override /protocol: published

sampling:
  M: 333

experiment:
  name: table3
  title: "Table III: DC-Net trained and tested with a steady or a varying source"
  published: table3
  runs:
    - net: dcnet
      alpha.spread: [0, 0.5]
  test:
    alpha: [50]
    spread: [0, 0.5]
