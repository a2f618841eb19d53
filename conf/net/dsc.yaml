# Diagonal denoising (Eq. 27), then completion.
name: dsc
method: chain
intensity: maximum
linear: dsc
network: null
