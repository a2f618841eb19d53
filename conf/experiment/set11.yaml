# @package _global_
# dcnet-sweep experiment=set11 dataset.path=FOLDER, where FOLDER/test holds the eleven images.
defaults:
  - override /dataset: folder

dataset:
  whole: true
protocol:
  clip: true
sampling:
  order: zigzag
alpha:
  mean: .inf

experiment:
  name: set11
  title: Noiseless Set11, each image whole
  notes: >-
    The quoted rows are from Table 2 of Wang et al., Proximal Algorithm Unrolling (CVPR 2025). Those
    methods use real-valued patterns of their own, the best of them learned, so whole systems are
    compared. Ours use Walsh patterns in zigzag order, except for the adaptive rows. Those are the
    shipped network under as many masks, references included, chosen for each image from its readings.
  runs:
    - {net: dsc_exact, sampling.ratio: 0.1, label: "dsc_exact, 10%"}
    - {net: universal, sampling.ratio: 0.1, label: "universal, 10%"}
    - {net: dsc_exact, sampling.ratio: 0.25, label: "dsc_exact, 25%"}
    - {net: universal, sampling.ratio: 0.25, label: "universal, 25%"}
    - {net: universal, sampling.ratio: 0.1, sampling.order: adaptive, label: "adaptive, 10%"}
    - {net: universal, sampling.ratio: 0.25, sampling.order: adaptive, label: "adaptive, 25%"}
    - {net: universal, sampling.ratio: 0.1, sampling.order: adaptive, sampling.basis: dct, label: "adaptive grey, 10%"}
    - {net: universal, sampling.ratio: 0.25, sampling.order: adaptive, sampling.basis: dct, label: "adaptive grey, 25%"}
  quoted:
    ISTA-Net+, 10%: {.inf: 26.64}
    plug-and-play DRUNet, 10%: {.inf: 30.16}
    ProxUnroll, 10%: {.inf: 32.55}
    ISTA-Net+, 25%: {.inf: 32.59}
    plug-and-play DRUNet, 25%: {.inf: 35.00}
    ProxUnroll, 25%: {.inf: 37.35}
  test:
    alpha: [.inf]
