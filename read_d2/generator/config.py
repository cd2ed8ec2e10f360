"""The generator's settings, and the YAML files that change them."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from read_d2.pages.errors import InputError


def _setting(default: Any, *allowed: Any) -> Any:
    """A field with its choices, if it is a string, or else its least and greatest value."""
    return field(default=default, metadata={"allowed": allowed})


@dataclass(frozen=True)
class _Checked:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value, allowed = getattr(self, setting.name), setting.metadata["allowed"]
            if setting.type is str:
                valid, expected = value in allowed, " or ".join(allowed)
            else:
                whole = setting.type is int
                valid = type(value) in (int, setting.type) and allowed[0] <= value <= allowed[1]
                expected = f"a {'whole ' * whole}number from {allowed[0]} to {allowed[1]}"
            if not valid:
                raise InputError(f"{setting.name} must be {expected}, not {value!r}")


@dataclass(frozen=True)
class ModelConfig(_Checked):
    """What a network is built from. Stored generators hold every key, so defaults may change."""

    form: str = _setting("anchored", "anchored", "paper")
    order: str = _setting("columns", "columns", "rows")
    code_size: int = _setting(128, 4, 1024)  # The paper's n.
    hidden_size: int = _setting(128, 4, 1024)
    latent_size: int = _setting(16, 1, 512)
    temperature: float = _setting(0.7, 0.1, 2)  # Of the edges that the anchored form samples.


@dataclass(frozen=True)
class TrainingConfig(_Checked):
    """The schedule, the regularisers and the prior."""

    epochs: int = _setting(120, 1, 100_000)
    min_steps: int = _setting(1000, 1, 10_000_000)  # A small collection needs more epochs.
    max_steps: int = _setting(10_000, 1, 10_000_000)  # Bounds the time on a large collection.
    batch_boxes: int = _setting(400, 1, 100_000)
    learning_rate: float = _setting(3e-3, 1e-6, 1)
    weight_decay: float = _setting(0.25, 0, 10)
    dropout: float = _setting(0.25, 0, 0.9)
    kl_weight: float = _setting(0.3, 0, 100)  # Of Eq. 7, reached after a third of the steps.
    jitter: float = _setting(0.15, 0, 0.5)  # Pages are stretched and moved by up to this share.
    prior_components: int = _setting(16, 0, 256)  # 0 keeps the standard normal.


@dataclass(frozen=True)
class Config:
    """All settings."""

    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()


def read_config(path: str | Path) -> Config:
    """Read a YAML file with the sections ``model`` and ``training``; what it omits is default."""
    try:
        sections = yaml.safe_load(Path(path).read_bytes()) or {}
        model = ModelConfig(**sections.pop("model", {}))
        training = TrainingConfig(**sections.pop("training", {}))
        for name in sections:
            raise InputError(f"unknown section {name!r}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (AttributeError, InputError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not a generator config: {error}") from error
    return Config(model, training)
