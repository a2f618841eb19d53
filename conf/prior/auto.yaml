# Dense up to 64 x 64 pixels, spectral above.
name: auto
path: null   # a stats.h5 to reuse
