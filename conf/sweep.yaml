defaults:
  - dataset: photos
  - camera
  - alpha: default
  - protocol: physical
  - prior: auto
  - train: fast
  - net: dcnet
  - command
  - _self_
  - experiment: null

seed: 0       # of the test noise, and of the first training of each run
joint: all    # what bands and frames share: all, only the past of a clip, or none
faults: told  # of the bench: told to the method, fitted as for a file, or ignored
label: null   # run only the run with this label
plan: null    # run only the runs with this plan

hydra:
  help:
    header: |
      dcnet-sweep trains what an experiment lacks, scores it, and writes its table (CSV, Markdown,
      LaTeX) and report.html. Type the same command again to continue an interrupted sweep.

        dcnet-sweep experiment=table2 dataset=stl10
        dcnet-sweep experiment=my-grid.yaml
        dcnet-sweep experiment=table2 net=dcnet alpha.mean=10
        dcnet-sweep experiment=methods hydra/launcher=joblib hydra.launcher.n_jobs=2
