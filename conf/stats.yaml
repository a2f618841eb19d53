defaults:
  - dataset: photos
  - prior: auto
  - protocol: physical
  - command
  - _self_

hydra:
  help:
    header: |
      dcnet-stats computes the mean and covariance (or spectrum) of a data set into stats.h5.
      The other commands do so by themselves, into the cache, when they need to.

        dcnet-stats dataset=folder dataset.path=~/pictures out=outputs/my-statistics
        dcnet-stats prior=spectral dataset.size=256
