defaults:
  - camera
  - net: universal
  - command
  - _self_

size: null          # the patterns' side, or [height, width]
variable: null      # the array, sheet or column of the readings: a name, or a number from 0
monitor: null       # the column of a reference diode
frames: null        # how many frames the file holds
combine: false      # whether the files are repeats of one scene, to be averaged into one picture
halves: null        # stacked: all plus halves come first; alternating: every second pair is exchanged
lag: 0              # reading i + lag belongs to mask i
inverted: false     # whether sampling.matrix was shown with on and off exchanged
check: true         # whether to stop if the readings contradict the stated camera
white: null         # a run of a white target
repairs: null       # the names of the repairs that may act; by default, all
checkpoint: null    # a run folder, in place of net
prior:
  path: null        # a stats.h5 for the linear methods; by default, the shipped spectrum
grid: null          # a finer grid to reconstruct on
bands: 16           # a number, or all
wavelengths: null   # [from, to], in nm
unmix: null         # a file of known spectra, or how many to find
regions: null       # a picture of labels, masks, or ImageJ's .roi or RoiSet.zip: writes regions.csv
rotate: 0           # 90, 180 or 270 degrees anticlockwise
flip: null          # horizontal or vertical, after rotating
reference: null     # a full, bright run of the same scene: draws the paper's Fig. 8
compare: []         # more checkpoints for that figure
scoring: common     # that figure's scale: common to all images, or the paper's rule

hydra:
  help:
    header: |
      dcnet-reconstruct FILE... [key=value...] turns a single-pixel camera's files into images.
      It reads text, CSV, .npy, .mat and HDF5 arrays, SPAS, SPIHIM and ONE-PIX.

        dcnet-reconstruct scan.txt
        dcnet-reconstruct runs/* out=pictures rotate=180
        dcnet-reconstruct repeat*.txt combine=true regions=RoiSet.zip
        dcnet-reconstruct dim.txt sampling.M=512 reference=bright.txt
