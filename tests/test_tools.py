"""The records of the comparisons."""

import importlib
import json
from pathlib import Path


def test_recording_an_arm_keeps_the_others_of_its_study(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "tools")
    reporting = importlib.import_module("reporting")
    monkeypatch.setattr(reporting, "ROOT", tmp_path)
    path = tmp_path / "study.json"
    reporting.record_arms(path, ["a", "b", "dropped"], {"a": 1, "b": 2, "dropped": 3})
    reporting.record_arms(path, ["new", "a", "b"], {"b": 4, "new": 5})
    *arms, (last, _) = json.loads(path.read_text()).items()
    assert arms == [("new", 5), ("a", 1), ("b", 4)] and last == "machine"
