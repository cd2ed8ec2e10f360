"""Choosing the zoo's family of models that suits some annotated pages."""

from dataclasses import replace

import numpy as np

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.evaluation.scores import Matches
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection, Layout

SAMPLED_PAGES = 12


def rank_families(pages: Collection) -> dict[str, float]:
    """Each family's F1 in percent on a sample of the pages, best first; the default wins a tie.

    The family's tiny model is scored, regardless of class, as the pages may have any classes.
    """
    families = dict.fromkeys(map(zoo.family_of, [zoo.DEFAULT, *zoo.names()]))
    detectors = {family: graphkd_d2.load(f"{family}_tiny") for family in families}
    sample = replace(pages, pages=[page for page in pages.pages if len(page)]).spaced(SAMPLED_PAGES)
    found: dict[str, list[Layout]] = {family: [] for family in families}
    for page in sample.pages:
        image = read_page(page.file_name)
        for family, detector in detectors.items():
            found[family].append(_in_one_class(detector.find(image)))
    truth = Collection(list(map(_in_one_class, sample.pages)), ("block",))
    scores = {family: Matches(truth, found[family], ious=1).f1()["given"] for family in families}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _in_one_class(page: Layout) -> Layout:
    return replace(page, labels=np.zeros_like(page.labels))
