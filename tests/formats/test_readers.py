"""What is particular to each format."""

import pytest
from exports import (
    PAGES,
    alto_around,
    alto_xml,
    coco_data,
    every_format,
    export,
    image,
    page_around,
    put,
    regions_of,
    studio_result,
    studio_task,
    studio_value,
    voc_xml,
)

from read_d2.formats import decoding, outlines, read_annotations, read_checked
from read_d2.pages.errors import InputError

COORDS = '<Coords points="10,20 30,20 20,40"/>'
PLACE = 'HPOS="10" VPOS="20" WIDTH="20" HEIGHT="20"'
BOX = (10, 20, 30, 40)


def names_in(file):
    return [name for name, _ in regions_of(read_annotations(file))[0]]


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("<TextRegion>@</TextRegion>", ["TextRegion"]),
        ('<TextRegion type="heading">@</TextRegion>', ["heading"]),
        ('<GraphicRegion type="other">@</GraphicRegion>', ["GraphicRegion"]),
        (
            '<TextRegion type="other" custom="readingOrder {index:0;} structure {id:s; '
            'subtype:x; type:Main:column;}">@</TextRegion>',
            ["Main:column"],
        ),
        ("<TableRegion>@<TextRegion>@</TextRegion></TableRegion>", ["TableRegion"]),
        ("<ImageRegion>@<TextRegion>@</TextRegion></ImageRegion>", ["ImageRegion", "TextRegion"]),
        ("<?note?><!-- x --><TextRegion><TextLine>@</TextLine></TextRegion>", []),
    ],
)
def test_page_regions_and_their_names(tmp_path, body, names):
    assert names_in(put(tmp_path / "a.xml", page_around(body.replace("@", COORDS)))) == names


@pytest.mark.parametrize(
    "coords",
    [COORDS, '<Coords><Point x="10" y="20"/><Point x="30" y="20"/><Point x="20" y="40"/></Coords>'],
)
def test_page_outlines_become_masks(tmp_path, coords):
    file = put(tmp_path / "a.xml", page_around(f"<TextRegion>{coords}</TextRegion>"))
    (page,) = read_annotations(file).pages
    assert page.boxes.tolist() == [list(BOX)]
    assert page.segmentations == ([[10, 20, 30, 20, 20, 40]],)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (
            "<ComposedBlock @><TextBlock @/><Illustration @/></ComposedBlock>",
            ["TextBlock", "Illustration"],
        ),
        ('<ComposedBlock @ TYPE="table"><TextBlock @/></ComposedBlock>', ["Table"]),
        ('<ComposedBlock @ TAGREFS="t"><TextBlock @/></ComposedBlock>', ["Table"]),
        ('<ComposedBlock TAGREFS="t"><TextBlock @/><TextBlock @/></ComposedBlock>', ["Table"]),
        ('<ComposedBlock @ TAGREFS="a"><TextBlock @/></ComposedBlock>', ["Advert", "TextBlock"]),
        ('<TextBlock ID="orphans"><TextLine @/></TextBlock>', []),
        (
            '<TextBlock><Shape><Polygon POINTS="10 20 30 20 20 40"/></Shape></TextBlock>',
            ["TextBlock"],
        ),
    ],
)
def test_alto_blocks(tmp_path, body, names):
    tags = '<LayoutTag ID="t" LABEL="Table"/><OtherTag ID="a" LABEL="Advert"/>'
    file = put(tmp_path / "a.xml", alto_around(body.replace("@", PLACE), tags=tags))
    assert regions_of(read_annotations(file)) == [[(name, BOX) for name in names]]


def test_alto_lengths_are_scaled_to_the_image(tmp_path):
    text = alto_xml("a.png", [("text", (50, 100, 150, 200))], unit="mm10", size=(1000, 500))
    file = put(tmp_path / "a.xml", text)
    assert read_annotations(file).pages[0].width == 1000
    image(tmp_path / "a.png")
    (checked,) = read_checked([file])
    assert regions_of(checked) == [[("text", BOX)]]
    assert checked.pages[0].segmentations == ([[10, 20, 30, 20, 30, 40, 10, 40]],)
    image(tmp_path / "a.png", (200, 150))
    with pytest.raises(InputError, match="another shape, 1000 x 500"):
        read_checked([file])


def test_a_size_of_nothing_is_taken_from_the_image(tmp_path):
    data = coco_data()
    del data["images"][0]["width"], data["images"][0]["height"]
    files = (
        put(tmp_path / "a.xml", voc_xml("a.png", PAGES["a"], (0, 0))),
        put(tmp_path / "c.json", data),
    )
    for file in files:
        with pytest.raises(InputError, match=r"states no size, and the image 'a\.png' is not in"):
            read_annotations(file)
    image(tmp_path / "a.png")
    assert [read_annotations(file).pages[0].width for file in files] == [200, 200]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("data.yaml", "path: /elsewhere\nnames:\n  1: no\n  0: 1.10\n"),
        ("data.yaml", "names: ['1.10', 'no']"),
        ("obj.names", "1.10\r\nno\r\n\r\n"),
        ("labels/classes.txt", "\ufeff1.10\nno"),
    ],
)
def test_yolo_class_names(tmp_path, file, text):
    labels = export("yolo", tmp_path)
    (tmp_path / "classes.txt").unlink()
    assert read_annotations(labels).classes == ("0", "1")
    put(tmp_path / file, text)
    assert read_annotations(tmp_path).classes == ("1.10", "no")
    assert names_in(labels / "a.txt") == ["no", "1.10"]


def test_yolo_polygons_and_confidences(tmp_path):
    file = put(export("yolo", tmp_path) / "a.txt", "0 .05 .2 .15 .2 .1 .4\n\n1.0\t.1 .3 .1 .2 0.9")
    collection = read_annotations(file)
    assert regions_of(collection) == [[("text", BOX), ("title", BOX)]]
    assert collection.pages[0].segmentations == ([[10, 20, 30, 20, 20, 40]], None)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("labels/a.txt", "0 .5 .5 .1 .1\n2 .5 .5 .1 .1", "line 2 has the class 2, but only 2"),
        ("labels/a.txt", "0 50 50 10 10", "beyond 0..1"),
        ("labels/a.txt", "0 0,5 0,5 0,1 0,1", "line 1 is '0,5'"),
        ("labels/a.txt", "0 .5 .5 .1", "neither a box nor a polygon"),
        ("labels/a.txt", "0 .5 .5 .1 .1".encode("utf-16"), "not UTF-8"),
        ("classes.txt", "text\n\ntitle", "blank line"),
        ("data.yaml", "names: [title, text]", "list different classes"),
    ],
)
def test_ambiguous_yolo_is_refused(tmp_path, file, text, cause):
    export("yolo", tmp_path)
    put(tmp_path / file, text)
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        read_annotations(tmp_path)


def test_yolo_images_without_a_label_file(tmp_path):
    labels = export("yolo", tmp_path)
    image(tmp_path / "images/c.1.png")
    assert regions_of(read_checked([labels])[0]) == [*PAGES.values(), []]
    (labels / "b.txt").unlink()  # Most have none: the work is not done.
    with pytest.raises(InputError, match=r"page b\.png: it has no label file"):
        read_annotations(labels)
    for stem in "ab":  # Beside their labels, images have an empty file if they are empty.
        put(tmp_path / f"images/{stem}.txt", "0 .5 .5 .1 .1")
    with pytest.raises(InputError, match=r"page c\.1\.png: it has no label file"):
        read_annotations(tmp_path / "images")


def test_label_studio_takes_one_pass_of_each_annotated_task(tmp_path):
    passes = [[studio_result(studio_value(name, BOX))] for name in ("old", "new", "skipped")]
    task = studio_task("a.png", *passes)
    for entry, day in zip(task["annotations"], "123", strict=True):
        entry.update(updated_at=f"2024-01-0{day}", was_cancelled=day == "3")
    file = put(tmp_path / "tasks.json", [studio_task("untouched.png"), task])
    assert regions_of(read_annotations(file)) == [[("new", BOX)]]
    task["annotations"][0]["ground_truth"] = True
    assert names_in(put(file, task)) == ["old"]


def test_label_studio_shapes(tmp_path):
    corner = {"x": 15, "y": 20, "width": 10, "height": 20, "rotation": 90}
    results = [
        studio_result(corner, id="r", from_name="bbox"),
        studio_result({**corner, "labels": ["turned"]}, id="r"),
        studio_result({**corner, "text": ["words"]}, id="r"),
        studio_result({"points": [[5, 20], [15, 20], [10, 40]], "polygonlabels": ["polygon"]}),
        studio_result({"x": 10, "y": 30, "radiusX": 5, "radiusY": 10, "ellipselabels": ["oval"]}),
        {"value": {"choices": ["clean"]}},
        {"type": "relation"},
    ]
    collection = read_annotations(put(tmp_path / "t.json", [studio_task("a.png", results)]))
    assert regions_of(collection) == [[("turned", BOX), ("polygon", BOX), ("oval", BOX)]]
    assert collection.pages[0].segmentations[1] == [[10, 20, 30, 20, 20, 40]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rectanglelabels": ["a", "b"]}, "2 labels"),
        ({"rle": [0]}, "brush masks"),
        ({"imageDataURL": "data:"}, "bitmasks"),
        ({"vertices": []}, "vectors"),
    ],
)
def test_ambiguous_label_studio_regions_are_refused(tmp_path, change, cause):
    task = studio_task("a.png", [studio_result(studio_value("a", BOX) | change)])
    with pytest.raises(InputError, match=rf"t\.json: page of task 1: .*{cause}"):
        read_annotations(put(tmp_path / "t.json", [task]))


@pytest.mark.parametrize(
    "doctype",
    ['[<!ENTITY e SYSTEM "{secret}">]', '[<!ENTITY e "inner">]', 'SYSTEM "{dtd}"'],
)
@pytest.mark.parametrize("place", ["<name>&e;</name>", '<name note="&e;">text</name>'])
def test_entities_are_never_fetched_or_expanded(tmp_path, doctype, place):
    secret, dtd = put(tmp_path / "s", "secret"), put(tmp_path / "d", '<!ENTITY e "secret">')
    head = f"<!DOCTYPE annotation {doctype.format(secret=secret.as_uri(), dtd=dtd.as_uri())}>"
    text = head + voc_xml("a.png", PAGES["b"]).replace("<name>text</name>", place)
    with pytest.raises(InputError, match=r"a\.xml: .*[Ee]ntit"):
        read_annotations(put(tmp_path / "a.xml", text))


@pytest.mark.parametrize(
    ("kind", "module", "limit"),
    [
        ("coco", decoding, "MAX_JSON_BYTES"),
        ("page", decoding, "MAX_PAGE_BYTES"),
        ("voc", outlines, "MAX_REGIONS"),
    ],
)
def test_limits(tmp_path, monkeypatch, kind, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match=r"the limit .*is 1\b"):
        read_annotations(export(kind, tmp_path))


def test_cvats_turned_boxes(tmp_path):
    upright = [("text", (40, 40, 80, 60))]
    coco = coco_data({"a": upright})
    coco["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90.0}
    angle = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    voc = voc_xml("a.png", upright).replace("</bndbox>", f"</bndbox>{angle}")
    for file in put(tmp_path / "a.json", coco), put(tmp_path / "a.xml", voc):
        (page,) = read_annotations(file).pages
        assert page.boxes[0].tolist() == pytest.approx([50, 30, 70, 70])
        assert page.segmentations[0][0] == pytest.approx([70, 30, 70, 70, 50, 70, 50, 30])


def test_a_box_left_without_its_label_is_not_a_class(tmp_path):
    box = {"x": 5, "y": 20, "width": 10, "height": 20}
    bare = [studio_result(box, id="r", from_name="bbox")]
    labelled = [*bare, studio_result({**box, "labels": ["text"]}, id="r", from_name="label")]
    alone = put(tmp_path / "a.json", [studio_task("a.png", bare)])
    assert read_annotations(alone).classes == ("bbox",)
    both = put(tmp_path / "b.json", [studio_task("a.png", bare), studio_task("b.png", labelled)])
    with pytest.raises(InputError, match="a region has 0 labels"):
        read_annotations(both)


def test_label_studio_tasks_of_several_images(tmp_path):
    results = [studio_result(studio_value(name, BOX), item_index=n) for n, name in enumerate("ab")]
    task = studio_task([f"/data/local-files/?d={stem}.png" for stem in "abc"], results[::-1])
    image(tmp_path / "c.png")
    collection = read_annotations(put(tmp_path / "t.json", [task]))
    assert regions_of(collection) == [[("a", BOX)], [("b", BOX)], []]
    assert [page.file_name for page in collection.pages] == ["a.png", "b.png", "c.png"]
    del results[0]["item_index"]
    with pytest.raises(InputError, match="does not say which of its images"):
        read_annotations(put(tmp_path / "t.json", [task]))


def test_a_label_studio_box_that_was_drawn_backwards(tmp_path):
    task = studio_task("a.png", [studio_result(studio_value("text", (30, 40, 10, 20)))])
    assert regions_of(read_annotations(put(tmp_path / "t.json", [task]))) == [[("text", BOX)]]


def test_the_choices_of_a_bare_box_are_its_class(tmp_path):
    box = {"x": 5, "y": 20, "width": 10, "height": 20}
    results = [
        *(studio_result(box, id=region, from_name="bbox") for region in "rs"),
        studio_result({**box, "choices": ["title"]}, id="r", from_name="kind"),
        studio_result({**box, "taxonomy": [["text", "note"]]}, id="s", from_name="kind"),
        studio_result(studio_value("table", BOX), id="t", from_name="label"),
        studio_result({**box, "choices": ["faded"]}, id="t", from_name="state"),
    ]
    file = put(tmp_path / "t.json", [studio_task("a.png", results)])
    assert names_in(file) == ["title", "text/note", "table"]
    shapes = [{**box, "original_width": 200, "original_height": 100}] * 2
    row = {"id": 1, "annotation_id": 1, "image": "a.png", "bbox": shapes, "kind": ["a", "b"]}
    with pytest.raises(InputError, match="which box has which 'kind'"):
        read_annotations(put(file, [row]))


def test_predictions_in_an_export_are_not_labels(tmp_path):
    results = [studio_result(studio_value("text", BOX))]
    tasks = [studio_task("a.png", results), studio_task("b.png")]
    tasks[1]["predictions"] = [{"result": results}]
    assert len(read_annotations(put(tmp_path / "t.json", tasks)).pages) == 1


@pytest.mark.parametrize(
    ("points", "shape"), [(".1 .1 .9 .9", [2, 2]), (".1 .1 2 .9 .9 0", [2, 3])]
)
def test_yolo_rows_with_key_points_are_boxes(tmp_path, points, shape):
    file = put(export("yolo", tmp_path) / "a.txt", f"0 .1 .3 .1 .2 {points}")
    put(tmp_path / "data.yaml", f"kpt_shape: {shape}")
    put(tmp_path / "labels/classes.txt", "text\ntitle")
    assert regions_of(read_annotations(file)) == [[("text", BOX)]]


@every_format
def test_segmontos_numbers_count_instances(tmp_path, kind):
    names = ["MainZone#1", "MainZone#2", "MainZone", "MainZone:column#12", "Box#1"]
    file = export(kind, tmp_path, {"a": [(name, BOX) for name in names]})
    assert names_in(file) == [*["MainZone"] * 3, "MainZone:column", "Box#1"]
    assert len(read_annotations(file).classes) == 3
