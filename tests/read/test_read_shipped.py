from pathlib import Path

import numpy as np
import pytest
import torch
from read_pages import page

from read_d2.formats.coco import read_coco
from read_d2.generator import load
from read_d2.generator.batch import Batch
from read_d2.metrics import normalised_docsim, score_sets
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

DOCLAYNET = Path(__file__).parents[3] / "shared/data/doclaynet"
TWO_COLUMNS = page(
    (60, 30, 200, 42, 5),
    (60, 70, 300, 90, 7),
    (60, 100, 290, 400, 9),
    (60, 410, 290, 720, 9),
    (310, 100, 540, 300, 6),
    (310, 310, 540, 330, 0),
    (310, 350, 540, 720, 9),
    (290, 760, 310, 772, 4),
    width=600,
    height=800,
)


@pytest.fixture(scope="module")
def shipped():
    return load("read_doclaynet_v1")


def test_format_1_keeps_its_meaning(shipped):
    """If this fails, users' stored generators have changed too: add a format version instead."""
    network = shipped.network
    batch = Batch.from_pages([TWO_COLUMNS], shipped.config.order, network.reference)
    with torch.no_grad():
        losses = network.reconstruction_losses(batch, network.encode(batch)[0])
    expected = {"leaf": 121.4265, "position": 64.5363, "classifier": 6.3574}
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, 1e-3)


def test_the_first_releases_generator_samples_the_pages_that_it_did(shipped):
    pages = shipped.sample(3, seed=7).pages
    assert [(page.width, len(page)) for page in pages] == [(725, 20), (793, 22), (724, 13)]
    assert pages[2].labels.tolist() == [7, 7, 9, 9, 9, 9, 9, 9, 9, 9, 7, 9, 4]
    assert pages[2].boxes.sum(0) == pytest.approx([2634.6, 6422.3, 5687.7, 7824.4], abs=0.5)


@pytest.mark.skipif(not DOCLAYNET.exists(), reason="the DocLayNet sample is not on this machine")
def test_samples_cover_unseen_pages_better_than_the_training_pages(shipped):
    train, dev = (read_coco(DOCLAYNET / f"{split}.json") for split in ("train", "dev"))
    samples = shipped.sample(5000)
    report = score_sets(dev, samples)
    assert report["docsim_normalised"] > score_sets(dev, train)["docsim_normalised"] + 0.02
    for name in ("boxes_per_page", "alignment_read"):
        assert report["generated"][name] == pytest.approx(report["real"][name], 0.1)
    some = Collection(samples.pages[:300], samples.classes)
    assert score_sets(dev, some, train)["near_copies"] < 0.1


def test_the_second_generator_has_the_same_classes_and_more_wide_pages(shipped):
    second = load("read_doclaynet_v2")
    old, new = (sum(p.width > p.height for p in g.sample(300).pages) for g in (shipped, second))
    assert second.classes == shipped.classes and new > old + 15


def test_raw_samples_hardly_overlap(shipped):
    samples = shipped.sample(400, postprocess=False)
    assert (
        0
        < score_sets(Collection([TWO_COLUMNS], shipped.classes), samples)["generated"][
            "overlap_read"
        ]
        < 0.001
    )


def test_a_rare_class_can_be_asked_for(shipped):
    def share(samples, name):
        return np.mean([shipped.classes.index(name) in p.labels for p in samples.pages])

    rich = shipped.sample(60, with_classes={"Title": 0.5, "Footnote": 0.25})
    assert len(rich.pages) == 60
    assert share(shipped.sample(60), "Title") < 0.2
    assert share(rich, "Title") >= 0.5
    assert share(rich, "Footnote") >= 0.25


def test_variations_are_near_their_page_and_match_classes_by_name(shipped):
    source = Collection([TWO_COLUMNS], shipped.classes).with_classes_first(["Stamp", "Text"])
    near, far = (
        [
            normalised_docsim(TWO_COLUMNS, p)
            for p in shipped.vary(source.pages[0], source.classes, 8, strength=s).pages
        ]
        for s in (0, 1)
    )
    assert np.mean(near) > np.mean(far) + 0.2
    assert len(set(near)) == 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": -1}, "count must be"),
        ({"count": 10**7}, "count must be"),
        ({"count": 1, "seed": -1}, "seed"),
        ({"count": 1, "with_classes": {"Stamp": 0.5}}, "seen no 'Stamp'"),
        ({"count": 1, "with_classes": {"Title": 0.6, "Table": 0.6}}, "sum to at most 1"),
    ],
)
def test_bad_requests_are_refused(shipped, arguments, cause):
    with pytest.raises(InputError, match=cause):
        shipped.sample(**arguments)


def test_an_empty_page_cannot_be_varied(shipped):
    with pytest.raises(InputError, match="no boxes"):
        shipped.vary(page(), shipped.classes, 1)
