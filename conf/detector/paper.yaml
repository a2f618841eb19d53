# One spectral bin of the paper's spectrometer.
gain: 1.6
dark: 1070
read_noise: 55
