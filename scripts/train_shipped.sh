#!/usr/bin/env bash
# Retrains the shipped weights. Arguments name the images: dataset=array dataset.path=images.npz
# Run it again to continue after an interruption.
set -euo pipefail
cd "$(dirname "$0")/.."
runs=outputs/shipped

.venv/bin/dcnet-train net=universal net.weights=null train=universal out=$runs/physical "$@"
.venv/bin/dcnet-train net=universal net.weights=$runs/physical train=universal_published \
    protocol=published out=$runs/published "$@"
.venv/bin/python scripts/ship_weights.py $runs/physical src/dcnet/weights/universal.pt
.venv/bin/python scripts/ship_weights.py $runs/published src/dcnet/weights/universal-published.pt
