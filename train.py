"""Train a forecaster: `python train.py --help`. It also runs under torchrun and accelerate."""

import sys

from hierconv.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
