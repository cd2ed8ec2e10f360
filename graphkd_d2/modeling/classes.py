"""Matching another model's classes to the data's, by name."""

import re
from collections.abc import Sequence
from typing import Any

from torch import nn

from read_d2.pages.errors import InputError
from read_d2.pages.layout import class_key

_CLASSIFIER = re.compile(r"(cls_score|proposal_generator\.classes)\.(weight|bias)$")


def match_classes(names: Sequence[str], count: int, classes: Sequence[str]) -> list[list[int]]:
    """For each of the data's classes and then the background, the teacher's outputs that mean it.

    Args:
        names: The teacher's ``count`` class names, in which "" stands for the background.
    """
    advice = (
        f"Set GRAPHKD.TEACHER.LABEL_MAP to {count} names out of {list(classes)}, one for each "
        "teacher class in turn, with '' for a class that counts as background."
    )
    if len(names) != count:
        raise InputError(f"it has {count} classes and {len(names)} class names. {advice}")
    index = {name.casefold(): i for i, name in enumerate(classes)}
    index |= {name: i for i, name in enumerate([*classes, ""])}
    columns: list[list[int]] = [[] for _ in range(len(classes) + 1)]
    unknown = []
    for output, name in enumerate([*map(str, names), ""]):
        target = index.get(name, index.get(name.casefold()))
        if target is None:
            unknown.append(name)
        else:
            columns[target].append(output)
    if unknown:
        raise InputError(f"the data has no classes named {unknown}. {advice}")
    if untaught := [name for name, group in zip(classes, columns, strict=False) if not group]:
        raise InputError(
            f"it has no classes named {untaught}. {advice} Or distil features alone, with "
            "GRAPHKD.LOSS.LOGIT_WEIGHT 0.0 GRAPHKD.GRAPH.INDEXING False."
        )
    return columns


def carry_classes(
    weights: dict[str, Any], old: Sequence[str], model: nn.Module, new: Sequence[str]
) -> None:
    """Reorder the classifiers' rows in ``weights`` by name; other classes keep ``model``'s rows."""
    rows = {class_key(name): row for row, name in enumerate(old)}
    rows |= {name: row for row, name in enumerate(old)}
    for key, fresh in model.state_dict().items():
        stored = weights.get(key)
        if _CLASSIFIER.search(key) and stored is not None and stored.shape[1:] == fresh.shape[1:]:
            weights[key] = carried = fresh.detach().cpu().clone()
            carried[len(new) :] = stored[len(old) :]  # the background, in layers that have one
            for row, name in enumerate(new):
                if (source := rows.get(name, rows.get(class_key(name)))) is not None:
                    carried[row] = stored[source]
