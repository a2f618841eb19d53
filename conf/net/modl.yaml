# A shared network alternating with a data step.
name: modl
method: modl
intensity: maximum
network: cnn
rounds: 4
