# One variance for each DCT coefficient.
name: spectral
path: null   # a stats.h5 to reuse
