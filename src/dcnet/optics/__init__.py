"""Bases, pattern orders, the detector, the simulated camera, and what it measures."""
