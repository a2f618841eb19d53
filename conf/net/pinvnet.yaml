# The zero-filled inverse, then the small CNN.
name: pinvnet
method: chain
intensity: maximum
linear: pi
network: cnn
