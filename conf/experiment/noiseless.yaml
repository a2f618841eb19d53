# @package _global_
defaults:
  - override /protocol: published

sampling:
  M: 333
alpha:
  mean: .inf

experiment:
  name: noiseless
  title: The slides' noiseless comparison
  notes: >-
    freeNet learns 1.4 million parameters. The published one had 105,000 training images;
    on a few thousand it has too few to learn from.
  published: noiseless
  runs:
    - net: [pi, sc, pinvnet, cnet, freenet]
  test:
    alpha: [.inf]
