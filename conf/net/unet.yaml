# The zero-filled inverse, then a U-Net.
name: unet
method: chain
intensity: maximum
linear: pi
network: unet
