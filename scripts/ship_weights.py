"""Copies a run's checkpoint into the package, without the paths of the machine that trained it.

python scripts/ship_weights.py RUN_FOLDER FILE
"""

import sys
from pathlib import Path

from dcnet.methods.checkpoint import Checkpoint

checkpoint = Checkpoint.load(Path(sys.argv[1]))
config = checkpoint.config
config["out"] = None
for section, key in (("dataset", "path"), ("net", "weights")):
    config[section][key] = config[section][key] and Path(config[section][key]).name
checkpoint.save(Path(sys.argv[2]))
