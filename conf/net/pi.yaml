# The zero-filled inverse (Eq. 7).
name: pi
method: chain
intensity: maximum
linear: pi
network: null
