# What every command with a camera shares. The other keys override camera=.
defaults:
  - sampling: default
  - detector: unknown
  - optics: ideal
  - _self_

camera: null     # a camera.yaml, as written beside every result, export and plan
readings: auto   # pairs, plus, differences or single; for a file, also trace
