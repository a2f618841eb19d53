"""Training, evaluation, sweeps, run folders and results."""
