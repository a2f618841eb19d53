"""The Hydra configs, installed as `dcnet.conf`."""
