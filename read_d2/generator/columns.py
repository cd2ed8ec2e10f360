"""The paper's baseline: columns filled with boxes of random classes (Yang et al. 2017)."""

import numpy as np

from read_d2.generator.batch import trainable_pages
from read_d2.generator.sampling import check_count, seeded
from read_d2.pages.layout import Collection, Layout


def sample_columns(collection: Collection, count: int, seed: int = 0) -> Collection:
    """Draw pages of one, two or three columns, each filled from top to bottom.

    Page sizes, and the class and height of every box, are drawn from those of ``collection``.
    """
    check_count(count)
    real = trainable_pages(collection)
    labels = np.concatenate([page.labels for page in real])
    heights = np.concatenate([np.diff(page.unit_boxes[:, 1::2])[:, 0] for page in real])
    rng, pages = seeded(seed), []
    for _ in range(count):
        side, top, gutter, gap = rng.uniform((0.05, 0.05, 0.02, 0.005), (0.15, 0.12, 0.04, 0.025))
        columns = rng.integers(1, 4)
        pitch = (1 - 2 * side + gutter) / columns
        rows = []
        for left in side + pitch * np.arange(columns):
            y = top
            while y < 1 - top - gap:
                drawn = rng.integers(len(labels))
                bottom = min(y + heights[drawn], 1 - top)
                rows.append((left, y, left + pitch - gutter, bottom, labels[drawn]))
                y = bottom + gap
        like, table = real[rng.integers(len(real))], np.array(rows)
        boxes = table[:, :4] * np.tile((like.width, like.height), 2)
        pages.append(Layout(boxes, table[:, 4].astype(np.int64), like.width, like.height))
    return Collection(pages, collection.classes)
