# A learned dense layer, then the small CNN.
name: freenet
method: freenet
intensity: maximum
network: cnn
