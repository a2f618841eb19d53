# Denoised completion, then the small CNN.
name: dcnet
method: chain
intensity: maximum
linear: dsc
network: cnn
