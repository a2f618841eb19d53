defaults:
  - net: universal
  - command
  - _self_

checkpoint: null    # a run folder, in place of net
prior:
  path: null        # a stats.h5 for the linear methods; by default, the shipped spectrum
readings: auto      # pairs, plus or differences, for a bare array
size: null          # the patterns' side, or [height, width]
grid: null          # a finer grid to reconstruct on
sampling:           # null: from the file, or else from its data
  M: null           # keep only the first so many patterns, or
  ratio: null       # this share of the pixels
  basis: null       # walsh (sequency order), hadamard (natural order), dct, fourier, haar, raster, matrix
  order: null       # zigzag, natural, square, cake, random, or a file of indices
  matrix: null
detector:           # for one spectral bin; without a gain, the noise is estimated
  gain: null
  dark: 0
  read_noise: 0
  calibration: null # a SPAS noise calibration file
bands: 16           # a number, or all
wavelengths: null   # [from, to], in nm
rotate: 0           # 90, 180 or 270 degrees anticlockwise
flip: null          # horizontal or vertical, after rotating
reference: null     # a full, bright run of the same scene: draws the paper's Fig. 8
compare: []         # more checkpoints for that figure

hydra:
  help:
    header: |
      dcnet-reconstruct FILE... [key=value...] turns a single-pixel camera's files into images.
      It reads text, CSV, .npy, .mat and HDF5 arrays, SPAS, SPIHIM and ONE-PIX.

        dcnet-reconstruct scan.txt
        dcnet-reconstruct runs/* out=pictures rotate=180
        dcnet-reconstruct dim.txt sampling.M=512 reference=bright.txt
