"""`torchrig infer`: the CNN inference benchmark of graphcore/examples."""

from pathlib import Path

IMAGES = Path(__file__).parent / "images"
