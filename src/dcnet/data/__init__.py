"""Image sets for simulation, and readers of camera files."""
