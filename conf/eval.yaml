defaults:
  - dataset: photos
  - camera
  - protocol: physical
  - prior: auto
  - net: dsc_exact
  - alpha: levels
  - command
  - _self_

checkpoint: null   # a run folder; what you do not override comes from that run
joint: all         # what bands and frames share: all, only the past of a clip, or none
faults: told       # of the bench: told to the method, fitted as for a file, or ignored
seed: 0            # of the noise

hydra:
  help:
    header: |
      dcnet-eval scores a method or a checkpoint on the test images, at a list of noise levels.

        dcnet-eval net=universal
        dcnet-eval net=dsc protocol=published 'alpha.mean=[2,10,50]'
        dcnet-eval checkpoint=outputs/my-run
