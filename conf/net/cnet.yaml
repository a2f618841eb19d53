# @package _global_
# Completion, then the small CNN, trained on noiseless data: the slides' compNet.
net:
  name: cnet
  method: chain
  intensity: maximum
  linear: sc
  network: cnn
alpha:
  mean: .inf
