#!/usr/bin/env bash
# Installs mstyle in .venv and paints the example.
source "$(dirname "$0")/setup.sh"
pip install --quiet --editable .
mstyle paint example_pictures/astronaut.jpg --style example_pictures/starry-night.jpg -o painted-example.png --overwrite
