# A reading is gain * Poisson + Normal(dark, read_noise^2).
gain: 1
dark: 0
read_noise: 0
