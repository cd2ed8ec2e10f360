#!/usr/bin/env python
"""Draw the docs' pictures of painted pages: two sheets with labels, and one with detections."""

import argparse
from dataclasses import replace
from itertools import islice

import numpy as np
from PIL import Image
from reporting import ROOT

import graphkd_d2
from graphkd_d2.inference.drawing import draw_blocks
from read_d2.render.settings import RenderSettings
from read_d2.synthetic.series import SyntheticPages


def sheet(pictures: list[Image.Image], across: int, height: int) -> Image.Image:
    width = round(height * 0.78)
    whole = Image.new("RGB", (across * (width + 6), len(pictures) // across * (height + 6)), "grey")
    for index, picture in enumerate(pictures):
        picture.thumbnail((width, height))
        whole.paste(picture, (index % across * (width + 6) + 3, index // across * (height + 6) + 3))
    return whole


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    source, model = SyntheticPages(), graphkd_d2.load("doclaynet_tiny_v1")
    pages = sorted(islice(source.stream(3), 100), key=lambda page: -len(set(page[1].labels)))[:8]
    unusual = list(islice(SyntheticPages(settings=RenderSettings(unusual_share=1)).stream(3), 12))
    for name, shown, across, height in (("synthetic", pages, 4, 560), ("unusual", unusual, 6, 380)):
        labelled = [
            draw_blocks(image, replace(page, scores=np.ones(len(page))), source.classes)
            for image, page in shown
        ]
        sheet(labelled, across, height).save(ROOT / f"docs/images/{name}.jpg", quality=80)
    found = [draw_blocks(image, model.find(image), model.classes) for image, _ in pages[:2]]
    sheet(found, 2, 720).save(ROOT / "docs/images/detected.jpg", quality=85)
