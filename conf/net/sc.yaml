# Statistical completion (Eq. 13b).
name: sc
method: chain
intensity: maximum
linear: sc
network: null
