"""A generator as a folder: ``generator.json`` and ``weights.npz``. Loading runs no stored code.

A format fixes the keys below, the names of the arrays, and what the networks compute from them.
A change to any of these needs a new version, and must leave the old ones loading. Format 2 added
the key ``nested``.
"""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from read_d2.generator.batch import MAX_LEAVES
from read_d2.generator.config import ModelConfig
from read_d2.generator.prior import Prior
from read_d2.generator.sampling import Generator, build_network
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write, require_free

FORMAT_VERSION = 2
DEFAULT = "read_doclaynet_v1"
MANIFEST, WEIGHTS = "generator.json", "weights.npz"
ZOO = Path(__file__).parents[1] / "zoo"


def save(generator: Generator, folder: str | Path) -> None:
    """Write a generator into a new or empty folder."""
    require_free(folder)
    arrays: dict[str, Any] = {"min_sizes": generator.min_sizes}
    arrays |= {f"prior.{name}": array for name, array in asdict(generator.prior).items()}
    arrays |= {f"network.{k}": v.half().numpy() for k, v in generator.network.state_dict().items()}
    weights = io.BytesIO()
    np.savez_compressed(weights, **arrays)
    manifest = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": hashlib.sha256(weights.getvalue()).hexdigest(),
        "classes": generator.classes,
        "model": asdict(generator.config),
        "max_boxes": generator.max_boxes,
        "nested": generator.nested,
        "notes": generator.notes,
    }
    text = json.dumps(manifest, indent=2) + "\n"
    for name, content in ((WEIGHTS, weights.getvalue()), (MANIFEST, text.encode())):
        with atomic_write(Path(folder) / name) as file:
            file.write(content)


def load(name_or_folder: str | Path = DEFAULT) -> Generator:
    """Load a shipped generator by its name, or any generator from its folder.

    A string that is a shipped name means that generator; write ``./name`` for a folder so called.
    """
    shipped = sorted(path.parent.name for path in ZOO.glob(f"*/{MANIFEST}"))
    folder = ZOO / name_or_folder if name_or_folder in shipped else Path(name_or_folder)
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{name_or_folder}: neither a folder with a {MANIFEST} "
            f"nor a shipped generator ({', '.join(shipped)})"
        )
    try:
        return _read(folder)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    except (KeyError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: not a valid generator: {error!r}") from error


def _read(folder: Path) -> Generator:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if (version := manifest["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"stored in format {version}, but this release reads up to {FORMAT_VERSION}; "
            "upgrade graphkd-d2"
        )
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["weights_sha256"]:
        raise InputError(f"{WEIGHTS} is damaged: it does not match its checksum")
    max_boxes = manifest["max_boxes"]
    if not (isinstance(max_boxes, int) and 1 <= max_boxes <= MAX_LEAVES):
        raise InputError(f"max_boxes must be from 1 to {MAX_LEAVES}, not {max_boxes!r}")
    arrays = np.load(io.BytesIO(content), allow_pickle=False)
    classes, config = tuple(manifest["classes"]), ModelConfig(**manifest["model"])
    with torch.random.fork_rng(devices=[]):
        network = build_network(config, len(classes)).eval()
    network.load_state_dict({k: torch.tensor(arrays[f"network.{k}"]) for k in network.state_dict()})
    prior = Prior(*(arrays[f"prior.{part.name}"] for part in fields(Prior)))
    nested, notes = list(manifest["nested"]) if version > 1 else [], manifest.get("notes", {})
    return Generator(classes, config, network, prior, max_boxes, arrays["min_sizes"], nested, notes)
