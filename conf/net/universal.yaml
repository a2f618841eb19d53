# One network for any noise level, patterns and size. Training starts from `weights`.
name: universal
method: universal
weights: shipped   # shipped, a checkpoint, or null to train from scratch
widths: [32, 48, 96]
rounds: 2
