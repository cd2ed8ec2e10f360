"""The size at which a model sees a page."""

# Detectron2's rule: this short side, unless the long side would pass this limit.
SizeRule = tuple[int, int]


def input_size(height: int, width: int, rule: SizeRule) -> tuple[int, int]:
    """The resized height and width. A short side of 0 means no resizing."""
    if rule[0] == 0:
        return height, width
    scale = min(rule[0] / min(height, width), rule[1] / max(height, width))
    return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)
