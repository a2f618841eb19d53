"""Reconstruction methods. Each is called as `method(Measurement) -> Reconstruction`."""
