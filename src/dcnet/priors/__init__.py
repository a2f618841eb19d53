"""Gaussian image statistics, dense or spectral, and the linear systems that they lead to."""
