"""Datasets, page files and augmentation."""

import json
import shutil

import cut_doclaynet_sample as sample
import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.structures import Boxes, BoxMode, Instances
from PIL import Image
from support import CLASSES, small_config

from graphkd_d2.data import builtin, datasets, loaders
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.data.mapper import EvaluationMapper, TrainingMapper
from graphkd_d2.evaluation.evaluators import F1Evaluator, build_evaluator, coco_evaluator
from graphkd_d2.evaluation.scores import score_detector
from read_d2.formats import read_checked
from read_d2.formats.coco import read_coco
from read_d2.formats.page_xml import write_page
from read_d2.pages.errors import InputError
from read_d2.pages.images import read_page
from read_d2.pages.layout import Layout
from read_d2.pages.records import dataset_pages


def edited(pages, folder, edit):
    shutil.copytree(pages.parent, folder, dirs_exist_ok=True)
    data = json.loads(pages.read_text())
    edit(data)
    (folder / pages.name).write_text(json.dumps(data))
    return str(folder / pages.name)


def one_box(folder, classes, image, file):
    (folder / image).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 40)).save(folder / image)
    data = {
        "images": [{"id": 1, "file_name": image.split("/")[-1], "width": 40, "height": 40}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 2, "bbox": [1, 2, 10, 20]}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes, 1)],
    }
    (folder / file).write_text(json.dumps(data))


def register_afresh(root, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(root))
    monkeypatch.setattr(builtin, "DatasetCatalog", type(DatasetCatalog)())
    monkeypatch.setattr(builtin, "MetadataCatalog", type(MetadataCatalog)())
    builtin.register_public_sets()


@pytest.mark.parametrize(
    ("name", "classes", "image", "file"),
    [
        ("publaynet_val", ["text", "title"], "publaynet/val/a.jpg", "publaynet/val.json"),
        ("doclaynet_test", CLASSES, "DocLayNet/PNG/a.png", "DocLayNet/COCO/test.json"),
        ("doclaynet_sample_dev", CLASSES, "doclaynet/images/a.jpg", "doclaynet/dev.json"),
        (
            "hjdataset_train",
            ["Page Frame", "Row"],
            "HJDataset/train/a.jpg",
            "HJDataset/annotations/instances_train.json",
        ),
    ],
)
def test_official_layouts(tmp_path, monkeypatch, name, classes, image, file):
    one_box(tmp_path, classes, image, file)
    register_afresh(tmp_path, monkeypatch)
    (record,) = builtin.DatasetCatalog.get(name)
    (block,) = record["annotations"]
    assert (record["file_name"], block["bbox"]) == (str(tmp_path / image), [1, 2, 11, 22])
    assert builtin.MetadataCatalog.get(name).thing_classes[block["category_id"]] == classes[1]


def as_page_files(pages, folder, classes=CLASSES):
    for number, page in enumerate(read_checked([pages])[0].with_classes_first(CLASSES).pages):
        write_page(page, classes, folder / f"page{number}.xml")
    return str(folder)


def test_prima_is_split_and_has_the_papers_classes(tmp_path, monkeypatch):
    kinds = ['TextRegion type="heading"', "TextRegion", "ChartRegion", "MathsRegion", "NoiseRegion"]
    body = "".join(
        f'<{kind}><Coords><Point x="1" y="2"/><Point x="9" y="8"/></Coords></{kind.split()[0]}>'
        for kind in kinds
    )
    for folder in ("XML", "Images"):
        (tmp_path / "PRImA" / folder).mkdir(parents=True)
    for number in range(5):
        Image.new("1", (40, 40)).save(tmp_path / f"PRImA/Images/{number}.tif")
        page = f'<Page imageFilename="x.tif" imageWidth="40" imageHeight="40">{body}</Page>'
        (tmp_path / f"PRImA/XML/pc-{number}.xml").write_text(f"<PcGts>{page}</PcGts>")
    register_afresh(tmp_path, monkeypatch)
    train, (val,) = (builtin.DatasetCatalog.get(f"prima_{split}") for split in ("train", "val"))
    classes = builtin.MetadataCatalog.get("prima_val").thing_classes
    assert (len(train), val["file_name"]) == (4, str(tmp_path / "PRImA/Images/4.tif"))
    names = [classes[block["category_id"]] for block in val["annotations"]]
    assert names == ["Text", "Text", "Image", "Math", "Other"]


def test_a_folder_of_another_format_is_a_dataset(pages, records, tmp_path):
    folder = as_page_files(pages, tmp_path)
    assert prepare_datasets([str(pages), folder]) == list(CLASSES)
    for ours, theirs in zip(DatasetCatalog.get(folder), records, strict=True):
        assert ours["file_name"] == theirs["file_name"]
        assert [block["category_id"] for block in ours["annotations"]] == [
            block["category_id"] for block in theirs["annotations"]
        ]


def test_annotations_are_read_once_until_they_change(pages, tmp_path, monkeypatch):
    reads, read = [], datasets.read_pages
    monkeypatch.setattr(datasets, "read_pages", lambda *args: reads.append(args) or read(*args))
    folder = as_page_files(pages, tmp_path)
    prepare_datasets([folder])
    prepare_datasets([folder], CLASSES)
    DatasetCatalog.get(folder)[0]["annotations"].clear()
    assert (len(DatasetCatalog.get(folder)[0]["annotations"]), len(reads)) == (6, 1)
    (tmp_path / "page3.xml").unlink()
    prepare_datasets([folder])
    assert (len(DatasetCatalog.get(folder)), len(reads)) == (3, 2)


def test_the_problems_of_all_datasets_come_together(pages, tmp_path):
    train = edited(pages, tmp_path / "train", lambda d: d["images"][0].update(file_name="lost"))
    test = as_page_files(pages, tmp_path / "test", [f"{name}s" for name in CLASSES])
    (tmp_path / "test/page3.xml").write_text("<PcGts")
    with pytest.raises(InputError, match=r"(?s)'lost' is not in.*page3.xml.*'Tables'.*nowhere"):
        prepare_datasets([train, test, "nowhere"])


def test_the_sample_is_cut_from_the_official_set(tmp_path):
    for split, page in (("train", "a"), ("val", "b")):
        one_box(tmp_path, CLASSES, f"PNG/{page}.png", f"COCO/{split}.json")
    file = sample.cut_sample(tmp_path, tmp_path / "cut", "train", {"b"})
    assert [page.file_name for page in read_coco(file).pages] == ["b.png"]
    assert (tmp_path / "cut/images/b.png").is_file()
    with pytest.raises(InputError, match="lacks 1 of the pages"):
        sample.cut_sample(tmp_path, tmp_path / "other", "train", {"b", "c"})
    train, pictures, dev = map(sample.page_hashes, sample.SOURCES)
    assert (len(train), len(pictures), len(dev)) == (624, 113, 248)
    assert len(train | pictures | dev) == 624 + 113 + 248


def test_a_split_with_other_class_ids_is_matched_by_name(pages, records, tmp_path):
    def renumber(data):
        for category in data["categories"]:
            category["id"] = 20 - category["id"]
        for block in data["annotations"]:
            block["category_id"] = 20 - block["category_id"]

    other = edited(pages, tmp_path, renumber)
    assert prepare_datasets([str(pages), other]) == list(CLASSES)
    assert DatasetCatalog.get(other)[0]["annotations"] == records[0]["annotations"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda data: data["images"][3].update(file_name="lost.png"), "'lost.png' is not in"),
        (lambda data: data["categories"][9].update(name="Prose"), "the class 'Prose'"),
        (lambda data: data.update(images=[], annotations=[]), "no pages"),
    ],
)
def test_bad_datasets_are_refused_before_training(pages, tmp_path, edit, message):
    with pytest.raises(InputError, match=f"annotations.json.*{message}"):
        prepare_datasets([str(pages), edited(pages, tmp_path, edit)])


def test_an_unknown_dataset_is_named():
    with pytest.raises(InputError, match="nowhere: neither"):
        prepare_datasets(["nowhere"])


def test_a_wrong_page_size_is_refused_before_training(pages, tmp_path):
    with pytest.raises(InputError, match="is 620 x 800, but its labels are for 310 x 800"):
        prepare_datasets([edited(pages, tmp_path, lambda d: d["images"][3].update(width=310))])


def test_perfect_results_score_100_on_a_dense_page_with_ids_from_0(pages, tmp_path):
    boxes = [[x * 40, y * 40, 30, 30] for x in range(10) for y in range(15)]

    def crowd(data):
        data["images"] = data["images"][:1]
        data["annotations"] = [
            {"id": i, "image_id": 1, "category_id": 1, "bbox": box} for i, box in enumerate(boxes)
        ]

    name = edited(pages, tmp_path, crowd)
    prepare_datasets([name])
    corners = Boxes(BoxMode.convert(torch.tensor(boxes), BoxMode.XYWH_ABS, BoxMode.XYXY_ABS))
    found = Instances(
        (800, 620), pred_boxes=corners, scores=torch.ones(150), pred_classes=torch.zeros(150).long()
    )
    evaluator = build_evaluator(name, str(tmp_path))
    evaluator.reset()
    evaluator.process(DatasetCatalog.get(name), [{"instances": found}])
    assert evaluator.evaluate()["bbox"]["AP"] == pytest.approx(100)


@pytest.mark.parametrize("mask_format", ["polygon", "bitmask"])
@pytest.mark.parametrize(("dpi", "slack"), [((100, 100), 1.5), ((100, 200), 2)])
def test_labels_follow_the_ink_in_both_views(pages, teacher, tmp_path, mask_format, dpi, slack):
    page = Image.new("RGB", (300, 400), "white")
    page.paste("black", (10, 250, 200, 390))
    page.save(tmp_path / "page.png", dpi=dpi)
    block = {"bbox": [10, 250, 190, 140], "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0}
    block["segmentation"] = [[10, 250, 200, 250, 200, 390, 10, 390]]
    record = {"file_name": str(tmp_path / "page.png"), "annotations": [block]}
    changes = {
        "GRAPHKD.TEACHER.MODEL": teacher,
        "MODEL.MASK_ON": True,
        "INPUT.MASK_FORMAT": mask_format,
    }
    mapper = TrainingMapper(small_config(pages, tmp_path, changes))
    for _ in range(30):
        result = mapper(record)
        box = result["instances"].gt_boxes.tensor[0]
        masks = result["instances"].gt_masks
        torch.testing.assert_close(masks.get_bounding_boxes().tensor[0], box, atol=1, rtol=0)
        for view, scale in (("image", 1), ("teacher_image", 160 / 128)):
            ys, xs = (result[view][1] < 125).nonzero().T
            ink = torch.tensor([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) / scale
            torch.testing.assert_close(ink, box, atol=slack, rtol=0)


def test_a_fax_is_trained_on_and_scored_in_the_proportions_of_its_paper(pages, tmp_path):
    Image.new("1", (600, 400), 1).save(tmp_path / "fax.tif", dpi=(200, 100))
    record = {"file_name": str(tmp_path / "fax.tif"), "width": 600, "height": 400}
    cfg = small_config(pages, tmp_path)
    for mapper in (TrainingMapper(cfg), EvaluationMapper(cfg)):
        result = mapper(record)
        _, height, width = result["image"].shape
        assert width / height == pytest.approx(3 / 4, abs=0.01)
        assert (result["width"], result["height"]) == (600, 400)


def test_pages_as_scanners_save_them_read_like_clean_ones(tmp_path):
    grey = np.random.randint(0, 2, (6, 4), np.uint8) * 255
    turned = Image.fromarray(grey).transpose(Image.Transpose.ROTATE_90)
    exif = turned.getexif()
    exif[0x0112] = 6
    for suffix in ("png", "tif"):
        turned.save(tmp_path / f"exif.{suffix}", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([grey * 0] * 3 + [255 - grey])).save(tmp_path / "clear.png")
    for mode in ("1", "P", "CMYK"):
        Image.fromarray(grey).convert(mode).save(tmp_path / f"{mode}.tif")
    for file in tmp_path.iterdir():
        assert np.array_equal(read_page(file), np.dstack([grey] * 3)), file
    (tmp_path / "broken.png").write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"broken\.png"):
        read_page(tmp_path / "broken.png")


def test_nesting_is_learnt_from_the_labels(pages, records, tmp_path):
    def add_captions(data):
        pictures = [a for a in data["annotations"] if a["category_id"] == 7]
        data["annotations"] += [
            {**a, "category_id": 1, "bbox": [150, 350, 20, 9]} for a in pictures
        ]

    assert small_config(pages, tmp_path).GRAPHKD.NESTED_CLASSES == []
    nested = small_config(edited(pages, tmp_path, add_captions), tmp_path)
    assert nested.GRAPHKD.NESTED_CLASSES == [["Picture", "Caption"]]


def test_the_threshold_with_the_best_f1(pages, records):
    first, second = (block["bbox"] for block in records[0]["annotations"][:2])
    labels = [block["category_id"] for block in records[0]["annotations"][:2]]
    found = Instances(
        (800, 620),
        pred_boxes=Boxes(torch.tensor([first, second, second, first])),
        scores=torch.tensor([0.9, 0.62, 0.42, 0.2]),
        pred_classes=torch.tensor([*labels, labels[1], labels[1]]),
    )
    evaluator = F1Evaluator(str(pages))
    evaluator.process(records[:1], [{"instances": found}])
    # Two right out of four, and then out of two, for six true blocks.
    assert evaluator.evaluate()["f1"] == pytest.approx({"given": 40, "best": 50, "threshold": 0.45})


def test_uncompressed_rle_masks_can_be_evaluated(pages, tmp_path):
    rle = {"size": [800, 620], "counts": [100, 50, 800 * 620 - 150]}
    name = edited(pages, tmp_path, lambda data: data["annotations"][0].update(segmentation=rle))
    prepare_datasets([name])
    assert coco_evaluator(name)._coco_api.anns[1]["area"] == 50


def test_labels_for_a_page_on_its_side_are_refused_before_training(pages, tmp_path):
    name, exif = edited(pages, tmp_path, lambda data: None), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (620, 800)).save(tmp_path / "images/2.png", exif=exif)
    with pytest.raises(InputError, match="is 800 x 620, but its labels are for 620 x 800"):
        prepare_datasets([name])


def test_a_set_that_has_never_been_loaded_is_scored_with_its_own_ids(pages, records):
    register_coco_instances("never_loaded", {}, str(pages), str(pages.parent / "images"))
    truths = dataset_pages(str(pages)).pages
    perfect = (Layout(page.boxes, page.labels, scores=np.ones(len(page))) for page in truths)
    scores = score_detector(lambda page: next(perfect), dataset_pages("never_loaded"))
    assert scores["bbox"]["AP"] == scores["f1"]["given"] == pytest.approx(100)


def test_pages_with_rare_classes_are_repeated_as_detectron2_would(pages, tmp_path):
    def thin_out(data):
        data["annotations"] = [a for a in data["annotations"] if a["id"] % 5 == 0]

    name = edited(pages, tmp_path, thin_out)
    changes = {"DATALOADER.SAMPLER_TRAIN": "RepeatFactorTrainingSampler"}
    cfg = small_config(name, tmp_path, {**changes, "DATALOADER.REPEAT_THRESHOLD": 0.9})
    sampler = loaders._repeating_sampler(cfg, dataset_pages(name).pages)
    factors = sampler.repeat_factors_from_category_frequency(DatasetCatalog.get(name), 0.9)
    assert factors.max() > 1.5
    assert torch.allclose(sampler._int_part + sampler._frac_part, factors)
