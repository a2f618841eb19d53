# A truncated Neumann series with a learned regulariser.
name: neumann
method: neumann
intensity: maximum
network: cnn
terms: 4
