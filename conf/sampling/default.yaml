M: null           # the number of patterns, or
ratio: null       # their share of the pixels; with neither, 0.25
basis: walsh      # walsh, hadamard, dct, fourier, haar, raster, matrix
order: variance   # variance, zigzag, square, cake, random, natural, or a file of indices
matrix: null      # the file of patterns, for basis=matrix
