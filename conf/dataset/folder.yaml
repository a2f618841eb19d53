# The image files under dataset.path.
defaults: [photos, _self_]
name: folder
