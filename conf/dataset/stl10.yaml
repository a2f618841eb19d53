# The paper's data set, downloaded into dataset.path (by default, the cache folder).
defaults: [photos, _self_]
name: stl10
