"""What ``graphkd layouts`` does, as functions from files to files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from read_d2.formats import ClassChanges, read_annotations
from read_d2.formats.classes import NO_CHANGES
from read_d2.formats.coco import write_coco
from read_d2.formats.reading import read_parts
from read_d2.metrics import score_sets
from read_d2.pages.errors import InputError
from read_d2.pages.files import require_free

SHEET = "samples.png"
"""The contact sheet that training leaves beside the generator."""


def train_generator(
    annotations: Path, out: Path, config: Path | None, seed: int, changes: ClassChanges = NO_CHANGES
) -> None:
    """Train on annotations, and write the generator and a contact sheet into a new folder."""
    from read_d2 import generator
    from read_d2.generator import sheet  # Scoring does without torch.

    settings = generator.read_config(config) if config else None
    collection = read_annotations(annotations, changes)
    require_free(out)
    out.mkdir(parents=True, exist_ok=True)  # An unwritable place fails now, not after training.
    with _naming(annotations):
        trained = generator.train(collection, settings, seed, progress=True)
    generator.save(trained, out)
    sheet.write_sheet(trained.sample(sheet.PAGES, seed), out / SHEET, collection)


def sample_pages(
    model: str | None,
    count: int,
    out: Path,
    *,
    seed: int = 0,
    postprocess: bool = True,
    with_classes: Mapping[str, float] | None = None,
    real: Path | None = None,
    like: str | None = None,
    strength: float = 0.0,
    sheet_file: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write samples as a COCO file.

    Args:
        real: Annotations with the page ``like``, and with the pages to show on the sheet.
        like: The file name or id of a page to vary.
    """
    from read_d2 import generator
    from read_d2.generator import sheet

    outputs = [path.resolve() for path in (out, sheet_file) if path]
    if len(set(outputs)) < len(outputs) or (real and real.resolve() in outputs):
        raise InputError("--out, --sheet and --real must be different files")
    for path in outputs:
        if path.exists() and not overwrite:
            raise InputError(f"{path}: already exists; give another name, or --overwrite")
    generator.sampling.check_count(count, least=1)
    source = generator.load(model or generator.store.DEFAULT)
    collection = read_annotations(real) if real else None
    if like is None:
        samples = source.sample(count, seed, postprocess, with_classes, progress=True)
    elif collection is None:
        raise InputError("--like names a page of --real, which is missing")
    else:
        found = [p for p in collection.pages if like in (p.file_name, str(p.page_id))]
        if len(found) != 1:
            raise InputError(f"{real}: {len(found)} pages have the file name or id {like!r}")
        samples = source.vary(found[0], collection.classes, count, seed, strength, postprocess)
    write_coco(samples, out)
    if sheet_file:
        sheet.write_sheet(samples, sheet_file, collection)


def score_files(real: Path, generated: Path, train: Path | None = None) -> dict[str, Any]:
    """Return ``score_sets`` for two sets of annotations. A large generated one is read in parts."""
    truth, known = read_annotations(real), read_annotations(train) if train else None
    with _naming(real, generated), tqdm(desc="Scoring", unit="page", delay=1, disable=None) as bar:
        return score_sets(truth, read_parts(generated), known, bar.update)


def format_report(report: Mapping[str, Any]) -> str:
    """Lay out the result of ``score_files`` as a table."""
    real, generated = (
        {k: v for k, v in side.items() if k != "class_shares"}
        | {f"share of {name}": share for name, share in side["class_shares"].items()}
        for side in (report["real"], report["generated"])
    )
    width = max(map(len, real | generated))
    lines = [f"{k:{width}} {v:10.4g}" for k, v in report.items() if not isinstance(v, dict)]
    lines.append(f"\n{'':{width}} {'real':>10} {'generated':>10}")
    for name in real | generated:
        values = (side.get(name, 0) for side in (real, generated))
        cells = (f"{v:10}" if isinstance(v, int) else f"{v:10.4g}" for v in values)
        lines.append(f"{name:{width}} {' '.join(cells)}")
    return "\n".join(lines)


@contextmanager
def _naming(*paths: Path) -> Iterator[None]:
    """Add the files' names to errors about their content."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(tuple(f"{path}:" for path in paths)):
            raise
        raise InputError(f"{' against '.join(map(str, paths))}: {error}") from error
