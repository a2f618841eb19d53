# The recipe of the shipped network. Conditions change with every batch.
images: 160000
batch: 16
optimizer: soap
lr: 0.002
schedule: linear
loss: log_mse
variety:
  alpha: [1, 5000]            # log-uniform, for each image
  ratio: [0.03, 1.0]          # M / N, evenly spaced in its logarithm
  orders: [variance, zigzag, cake, variance, zigzag, square, variance, random, zigzag]
  pattern_sets: 46
  # Shares of the batches:
  configured_patterns: 0.4    # with the patterns of `sampling`
  noiseless: 0.03
  steady: 0.0                 # with alpha.spread = 0
  read_noise: 0.15            # with read noise of 1 to 100 photons
  # Shares of the images:
  rescaled_photos: 0.22       # at other scales and tones
  drawn_scenes: 0.1           # charts, text, shapes and spots
