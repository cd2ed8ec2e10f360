"""Finding and decoding the pages of folders, TIFFs and PDFs."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from read_d2.pages.documents import list_files, pages_of, single_page
from read_d2.pages.errors import InputError


def save_tiff(file, *frames):
    """Each frame is an image and its tags."""
    with TiffImagePlugin.AppendingTiffWriter(str(file), new=True) as writer:
        for image, tags in frames:
            image.save(writer, "TIFF", tiffinfo=tags)
            writer.newFrame()
    return file


def grey(value, size=(40, 30)):
    return Image.new("L", size, value)


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("in", "real"):
        (tmp_path / name).mkdir()
        grey(0).save(tmp_path / name / "a.png")
    (tmp_path / "in/linked").symlink_to(tmp_path / "real")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert list_files([tmp_path / "in"]) == [tmp_path / "in/a.png", tmp_path / "in/linked/a.png"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_thumbnail_is_not_a_page(tmp_path, order):
    frames = [(grey(9), {}), (grey(9, (4, 3)), {254: 1})][::order]
    assert single_page(save_tiff(tmp_path / "a.tif", *frames)).image.size == (40, 30)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_tiffs_pages_come_upright_in_any_order(tmp_path, mode):
    frames = [(grey(n).convert(mode), {274: 6} if n == 1 else {}) for n in range(3)]
    sources = list(pages_of([save_tiff(tmp_path / "a.tif", *frames)]))
    pages = [(n, sources[n].load().image) for n in (2, 1, 1, 0, 1, 2)]
    for number, page in pages:
        assert page.size == ((30, 40) if number == 1 else (40, 30))
        assert page.getpixel((0, 0)) == (number,) * 3 and 274 not in page.getexif()


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_off_tiff_keeps_its_whole_pages(tmp_path):
    file = save_tiff(tmp_path / "a.tif", *((grey(n), {}) for n in range(3)))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    first, *others = pages_of([file])
    for source in others:
        with pytest.raises(InputError, match=rf"a\.tif, page {source.number}: "):
            source.load()
    assert others and first.load().image.size == (40, 30)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_directory_does_not_give_the_page_before(tmp_path):
    file = tmp_path / "a.tif"
    grey(50).save(file, save_all=True, append_images=[grey(100)], compression="tiff_lzw")
    with Image.open(file) as image:
        image.seek(1)
        end = image.tag_v2.offset + 2 + 12 * (len(image.tag_v2) - 1)
    file.write_bytes(file.read_bytes()[:end])
    first, second = pages_of([file])
    assert first.load().image.getpixel((0, 0)) == (50, 50, 50)
    with pytest.raises(InputError, match="page 2: the file is cut off"):
        second.load()


def test_frames_that_are_all_reduced_are_pages(tmp_path):
    assert len(list(pages_of([save_tiff(tmp_path / "a.tif", *[(grey(9), {254: 3})] * 3)]))) == 3


def test_twelve_bits_reach_white(tmp_path):
    tags = {256: 2, 257: 1, 258: 12, 259: 1, 262: 1, 273: 8, 278: 1, 279: 3}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header, pixels = struct.pack("<2sHI", b"II", 42, 12), b"\xff\xf0\x00\x00"
    (tmp_path / "a.tif").write_bytes(header + pixels + struct.pack("<H", 8) + entries + bytes(4))
    assert np.asarray(single_page(tmp_path / "a.tif").image)[0, :, 0].tolist() == [255, 0]


def test_a_forms_values_are_drawn_without_a_highlight(tmp_path):
    (tmp_path / "a.pdf").write_text(
        "%PDF-1.4\n"
        "1 0 obj<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/DA(/Helv 12 Tf 0 g)"
        "/DR<</Font<</Helv<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Annots[4 0 R]>>endobj\n"
        "4 0 obj<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Filled in)/F 4/Rect[20 20 180 60]"
        "/P 3 0 R>>endobj\ntrailer<</Root 1 0 R>>"
    )
    pixels = np.asarray(single_page(tmp_path / "a.pdf").image.convert("L"))
    assert 100 < (pixels < 128).sum() < (pixels < 255).sum() < 20_000


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_fewer_bits_in_a_16_bit_file_reach_white(tmp_path, name, bits):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    cv2.imwrite(str(tmp_path / name), ramp << (bits - 8))
    assert np.array_equal(np.asarray(single_page(tmp_path / name).image)[:, :, 0], ramp)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("bits", "error"), [(12, 16), (16, 0)])
def test_12_bits_in_16_bit_colour_are_not_blank(tmp_path, name, bits, error):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16, 1).repeat(3, axis=2)
    cv2.imwrite(str(tmp_path / name), ramp << (bits - 8))
    assert np.abs(np.asarray(single_page(tmp_path / name).image, int) - ramp).max() <= error


def test_a_search_takes_what_can_be_read_and_counts_the_rest(tmp_path, caplog):
    kinds = {"2101.01234": "PDF", "a.jfif": "JPEG", "b.pbm": "PPM", "c.tga": "TGA", "d": "PDF"}
    for name, kind in {**kinds, "icon.ico": "ICO"}.items():
        grey(9).save(tmp_path / name, kind)
    for name in ("a.heic", "b.HEIC", "LICENSE", ".hidden"):
        (tmp_path / name).write_text("unreadable")
    files = list_files([tmp_path])
    assert [file.name for file in files] == list(kinds)
    assert all(page.load().image.getpixel((0, 0)) == (9, 9, 9) for page in pages_of(files))
    assert ".heic (2), .ico (1), no suffix (1); 4 in all" in caplog.text
