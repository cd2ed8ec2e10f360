"""Pages for the tests of read_d2."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from read_d2.pages.layout import Collection, Layout

CLASSES = ("text", "heading", "figure")
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def page(*rows, width=1.0, height=1.0):
    """Make a page from rows of x0, y0, x1, y1, label."""
    table = np.array(rows, float).reshape(-1, 5)
    return Layout(table[:, :4], table[:, 4].astype(np.int64), width, height)


def random_page(rng, boxes, classes=3):
    corners = rng.uniform(0, 0.7, (boxes, 2))
    sizes = rng.uniform(0.01, 0.3, (boxes, 2))
    return Layout(np.hstack([corners, corners + sizes]), rng.integers(classes, size=boxes))


def random_pages(count, seed=0, most=9):
    rng = np.random.default_rng(seed)
    return [random_page(rng, rng.integers(most + 1)) for _ in range(count)]


def articles(count, seed=0):
    """A heading over one or two columns of text; one page in ten opens with a figure."""
    rng = np.random.default_rng(seed)
    pages = []
    for number in range(count):
        rows = [(60, 50, rng.integers(200, 500), 75, 1)]
        for left, right in [(60, 540)] if number % 2 else [(60, 290), (310, 540)]:
            top = 100
            while (bottom := top + rng.integers(100, 220)) < 760:
                rows.append((left, top, right, bottom, 2 * (number % 10 == 0 and len(rows) == 1)))
                top = bottom + 12
        pages.append(page(*rows, width=600, height=800))
    return Collection(pages, CLASSES)


def layouts(least=0, most=5):
    """Pages on a grid of 64ths, whose boxes may touch, overlap, be flat or leave the page."""
    corner, size = st.integers(-8, 64), st.integers(0, 48)
    box = st.tuples(corner, corner, size, size, st.integers(0, 2))
    return st.lists(box, min_size=least, max_size=most).map(
        lambda rows: page(*[(x, y, x + w, y + h, c) for x, y, w, h, c in rows], width=64, height=64)
    )
