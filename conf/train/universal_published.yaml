# Adapts the shipped network to protocol=published, whose source flickers pixel by pixel.
defaults: [universal, _self_]
images: 160000
lr: 0.001
variety:
  alpha_skew: 1.0
  pattern_sets: 19
  configured_patterns: 0.8
  steady: 0.04
  noiseless: 0.01
  read_noise: 0.0
  rescaled_photos: 0.04
  drawn_scenes: 0.02
