"""The names of the zoo's models."""

import shutil

import layoutparser
import pytest

import graphkd_d2
from graphkd_d2 import zoo
from read_d2.pages.errors import InputError


def test_a_name_without_a_version_means_the_newest(tmp_path, monkeypatch):
    manifest = zoo.ROOT / "doclaynet_tiny_v1/model.json"
    for name in ("doclaynet_tiny_v2", "doclaynet_tiny_v10", "doclaynet_tiny_v9", "other_v11"):
        (tmp_path / name).mkdir()
        shutil.copy(manifest, tmp_path / name)
    monkeypatch.setattr(zoo, "ROOT", tmp_path)
    assert zoo.find_model().path == zoo.find_model("doclaynet_tiny").path
    assert zoo.find_model().path.name == "doclaynet_tiny_v10"
    assert zoo.find_model("doclaynet_tiny_v2").path.name == "doclaynet_tiny_v2"
    with pytest.raises(InputError, match="neither a folder nor a zoo name"):
        zoo.find_model("doclaynet")


@pytest.mark.parametrize("name", ["doclaynet_tiny", "doclaynet_tiny_v1"])
def test_a_folder_with_a_zoo_name_must_be_told_apart(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    shutil.copy(zoo.ROOT / "doclaynet_small_v1/model.json", name)
    with pytest.raises(InputError, match=rf"write \./{name}"):
        graphkd_d2.load(name)
    assert zoo.find_model(f"./{name}").path.samefile(name)
    assert zoo.find_model().path.parent == zoo.ROOT


@pytest.mark.parametrize("address", ["lp://GraphKD/{}", "lp://GraphKD/{}/config"])
def test_layoutparser_finds_every_name(address):
    graphkd_d2.register()
    model = layoutparser.Detectron2LayoutModel.__new__(layoutparser.Detectron2LayoutModel)
    find = layoutparser.models.detectron2.catalog.PathManager.get_local_path
    addresses = {address.format(alias): name for alias, name in zoo.aliases().items()}
    for address, name in {**addresses, "lp://GraphKD": zoo.full_name(zoo.DEFAULT)}.items():
        files = [find(path) for path in model.config_parser(address, None)]
        assert files == [str(zoo.ROOT / name / file) for file in ("config.yaml", "model.pth")]
