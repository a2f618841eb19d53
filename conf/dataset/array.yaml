# An .npz or HDF5 file at dataset.path, with arrays train and test.
defaults: [photos, _self_]
name: array
