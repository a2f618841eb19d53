# Completion, then the small CNN, trained on noisy data.
name: ncnet
method: chain
intensity: maximum
linear: sc
network: cnn
