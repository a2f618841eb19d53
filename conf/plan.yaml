defaults:
  - detector: unknown
  - optics: ideal
  - command
  - _self_

size: 64            # the side of the image, or [height, width]

# How much light there is. Give budget, or else all_on, exposure_ms and time_ms.
budget: null        # the photons that one white pixel would give if it were on throughout
room: null          # light that reaches the detector past the mirrors, as a share of the scene's
all_on: null        # a reading of a typical scene with every mirror on
all_off: null       # the same with every mirror off, in place of room
exposure_ms: null   # the exposure of those readings
time_ms: null       # the time allowed for one image
switch_ms: null     # the time lost before each mask
full_scale: null    # the reading at which the detector clips; 65535 if detector.gain is given

images: null        # a folder or array file of scenes like yours; by default, photographs
masks: best         # or one of designed, compact, walsh, raster, random and adaptive
max_masks: null     # the most masks that the device can hold
tile: null          # adaptive: the side of the part that one mask lights; by default it suits the noise
seed: 0

after: []           # the readings of a first run: plans the next pass from them
camera: null        # that run's camera, unless its file states it
variable: null      # the array, sheet or column of those readings

mirrors: null       # the device, such as 1024x768: writes the masks at its size into frames/
scale: null         # mirrors along the side of one pixel, or [across, down]; by default, as many as fit
offset: null        # [left, top] of the masks on the device; by default, centred
frame_format: png   # or bmp; bmp24 packs 24 masks into an image; alp is bytes for ViALUX

hydra:
  help:
    header: |
      dcnet-plan chooses the masks that give the best picture in the time that you have. It says
      how long to show each and what PSNR to expect, and writes masks.npy and camera.yaml.

        dcnet-plan size=32 budget=60000
        dcnet-plan size=64 detector=paper all_on=41000 exposure_ms=2 time_ms=3000 switch_ms=0.1
        dcnet-plan size=64 budget=200000 images=~/samples mirrors=1024x768
        dcnet-plan size=64 budget=2000000 masks=adaptive out=first
        dcnet-plan after=first.csv camera=first out=second
