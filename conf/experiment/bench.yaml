# @package _global_
defaults:
  - override /prior: spectral

dataset:
  size: 32
  test_images: 64

alpha:
  spread: 0

faults: fitted

experiment:
  name: bench
  title: Methods and masks on an imperfect bench
  notes: >-
    With faults=fitted, carry-over and saturation are found from each run's readings, and blur and
    leak are stated. This run has faults=${faults}. The saturation takes about
    a tenth from an all-on reading.
  runs:
    - &sound
      net: [dsc_exact, universal]
      plan: [walsh, random, designed]
    - {<<: *sound, detector.carry_over: 0.2}
    - {<<: *sound, detector.saturation: 400000}
    - {<<: *sound, optics.blur: 1}
    - {<<: *sound, optics.leak: 0.02}
    - <<: *sound
      detector.carry_over: 0.2
      detector.saturation: 400000
      optics.blur: 1
      optics.leak: 0.02
  test:
    budget: 81920
