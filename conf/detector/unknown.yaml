# A reading is gain * Poisson + Normal(dark, read_noise^2), in each spectral bin. Without a gain,
# a simulation counts photons, and a file's noise is estimated from its readings.
gain: null
dark: null
read_noise: null
calibration: null   # a SPAS noise calibration file, in place of the three numbers

# These two are fitted to a file's readings unless you state them.
carry_over: null    # the share of each reading that is left over from the one before
saturation: null    # s in signal = light / (1 + light / s), in the readings' units; inf for none
