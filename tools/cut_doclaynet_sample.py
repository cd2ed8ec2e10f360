#!/usr/bin/env python
"""Make $DETECTRON2_DATASETS/doclaynet, the zoo's sample, from the official DocLayNet_core."""

import argparse
import sys
from pathlib import Path

from graphkd_d2.data.builtin import datasets_root
from graphkd_d2.data.sample import SOURCES, cut_sample, page_hashes
from read_d2.pages.errors import InputError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("official", type=Path, help="the folder that holds COCO/ and PNG/")
    official = parser.parse_args().official
    try:
        for split in SOURCES:
            print(cut_sample(official, datasets_root() / "doclaynet", split, page_hashes(split)))
    except (InputError, OSError) as error:
        sys.exit(str(error))
