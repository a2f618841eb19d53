# Eq. 13 in full, with the better estimate of alpha.
name: dsc_exact
method: chain
intensity: rescaled
linear: dsc_exact
network: null
