# The recipe of the shipped network. Conditions change with every batch.
images: 800000
batch: 32
optimizer: soap
lr: 0.002
schedule: linear
loss: log_mse
variety:
  alpha: [1, 5000]            # for each image; log-uniform if alpha_skew is 1
  alpha_skew: 1.5             # above 1, dim scenes are more frequent
  ratio: [0.03, 1.0]          # M / N, evenly spaced in its logarithm
  orders: [variance, zigzag, cake, variance, zigzag, square, variance, random, zigzag]
  pattern_sets: 37
  # Shares of the batches:
  configured_patterns: 0.4    # with the patterns of `sampling`
  noiseless: 0.03
  steady: 0.0                 # with alpha.spread = 0
  read_noise: 0.15            # with read noise of 1 to 100 photons
  # Shares of the images:
  rescaled_photos: 0.18       # at other scales and tones
  drawn_scenes: 0.09          # charts, text, shapes and spots
