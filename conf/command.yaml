# What all commands share. dcnet manages its own folders and logging.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

device: auto   # auto, cpu, cuda or cuda:N
out: null      # the output folder; by default, a readable name under outputs/

hydra:
  run:
    dir: .
  sweep:
    dir: outputs/.launcher/${now:%Y-%m-%d-%H%M%S-%f}
    subdir: .
  output_subdir: null
  job:
    chdir: false
