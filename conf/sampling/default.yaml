# What is null comes from camera=, from the file that is read, or from the default.
M: null           # the number of patterns, or
ratio: null       # their share of the pixels; a simulation with neither takes 0.25
basis: null       # walsh (the default), hadamard, dct, fourier, haar or raster
order: null       # a name such as variance, zigzag or cake; a file of indices; a column of the readings' file;
                  # or, in dcnet-eval and dcnet-sweep, adaptive
ties: null        # how a named order breaks ties: zigzag, rows or natural
transposed: null  # whether a named order runs down the columns
steps: null       # for a phase-shifting Fourier scan: 3 or 4, or the phases in degrees
blocks: null      # [rows, columns], if the masks are repeated over a grid of blocks
matrix: null      # your own masks, in place of a basis: a file, or a folder of pictures
variable: null    # which of its arrays holds them
