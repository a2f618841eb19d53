# Completion, then the small CNN, always trained on noiseless data: the slides' compNet.
name: cnet
noiseless: true
method: chain
intensity: maximum
linear: sc
network: cnn
