"""Choosing the device on a machine without a GPU."""

import pytest
import torch

from graphkd_d2.engine.launch import pick_device
from read_d2.pages.errors import InputError


def test_only_the_default_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("cuda") == "cpu"
    with pytest.raises(InputError, match="cuda:1"):
        pick_device("cuda:1")
