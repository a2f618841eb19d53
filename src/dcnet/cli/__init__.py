"""One thin module for each command. Only this package imports Hydra."""
