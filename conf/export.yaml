defaults:
  - dataset: photos
  - camera
  - alpha: default
  - protocol: physical
  - prior: auto
  - net: universal
  - command
  - _self_

what: patterns     # patterns, readings or onnx
mirrors: null      # patterns: the device, such as 1024x768
scale: null        # patterns: mirrors along the side of one pixel, or [across, down]
offset: null       # patterns: [left, top] of the masks on the device; by default, centred
frame_format: png  # patterns: or bmp; bmp24 packs 24 masks into an image; alp is bytes for ViALUX
scene: null        # readings: an image or array file; by default, the first test image
frames: null       # readings: the length of the scene's first axis, if that is time
checkpoint: null   # a run folder; what you do not override comes from that run
seed: 0

alpha:
  spread: 0

hydra:
  help:
    header: |
      dcnet-export writes files for a lab: the patterns for a mirror device, simulated readings
      to rehearse with, or a method as an ONNX model.

        dcnet-export what=patterns sampling.M=1024 scale=12
        dcnet-export what=readings scene=chart.png alpha.mean=10
        dcnet-export what=onnx sampling.order=zigzag
