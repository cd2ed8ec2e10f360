"""The stages of a fit, in order. Each is skipped if its result is there."""

import json
import time
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

import graphkd_d2
from graphkd_d2.config_files import write_config
from graphkd_d2.data.labeller import Labeller
from graphkd_d2.data.unlabelled import NothingFound, label_pages
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.export.folder import export_run
from graphkd_d2.fit import plan as planning
from graphkd_d2.fit import recipes, training
from graphkd_d2.fit.datasets import store
from graphkd_d2.fit.folder import FitFolder
from graphkd_d2.fit.inputs import Inputs, Request
from graphkd_d2.fit.progress import Progress, logging_to
from graphkd_d2.fit.report import write_report
from graphkd_d2.fit.split import sample_pages
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection

_LEAST_SHARE = 0.1  # of the budget, for a run, however late it starts


def fit(request: Request) -> dict[str, Any]:
    """Run or continue a fit, and return what it writes to ``results.json``."""
    started = time.monotonic()
    graphkd_d2.register()
    keep_freed_memory()
    inputs = Inputs(request)
    folder = FitFolder(request.out, inputs.asked)
    if not (folder.model.exists() and folder.results.exists() and folder.report.exists()):
        with (
            folder.claimed(),
            logging_to(folder.log),
            closing(Progress(folder, 60 * request.minutes, started)) as progress,
        ):
            _Fit(request, inputs, folder, progress).run()
    return dict(json.loads(folder.results.read_bytes()))


class _Fit:
    def __init__(
        self, request: Request, inputs: Inputs, folder: FitFolder, progress: Progress
    ) -> None:
        self.request, self.inputs, self.folder, self.progress = request, inputs, folder, progress
        self.size = request.size or planning.input_size(inputs.train)

    def run(self) -> None:
        folder, inputs, stage = self.folder, self.inputs, self.progress.stage
        if not folder.val.exists():
            counts = f"{len(inputs.train.pages)} pages, and {len(inputs.val.pages)} to score on"
            with stage("data", f"Preparing {counts} ({inputs.split})"):
                self._store(inputs.train, folder.train)
                self._store(inputs.val, folder.val)
        sets = folder.datasets()
        self.train, self.val = sets["training"], sets["validation"]
        if "plan" not in folder.state:
            with stage("plan", "Timing a few steps"):
                folder.state["plan"] = asdict(self._plan())
        self.plan = plan = planning.Plan(**folder.state["plan"])
        self.size = plan.size
        self.progress.say(
            f"At {plan.step_seconds:.2f} s a step: {'with' if plan.synthetic else 'no'} synthetic "
            f"pages, {'with a' if plan.distil else 'no'} teacher, pages of {self.size} pixels"
        )
        if not folder.model.exists():
            self._train_all()
        with stage("report", "Scoring, and writing the report"):
            write_report(folder, inputs.split)

    def _store(self, pages: Collection, file: Path) -> None:
        seconds = planning.COPYING_SHARE * self.progress.left
        if left := store(pages, file, 2 * self.size, seconds, self.progress.tick):
            self.progress.say(
                f"{left} large scans were not copied in time, and will slow the training: more "
                f"--minutes, or scans of at most {2 * self.size} pixels, would help"
            )

    def _train_all(self) -> None:
        folder, plan, stage = self.folder, self.plan, self.progress.stage
        if plan.synthetic and not folder.generator.exists():
            with stage("generator", "Learning the layouts"):
                self._train_generator()
        if plan.distil and not folder.teacher.exists():
            with stage("teacher", "Training the teacher"):
                self._train("teacher", planning.TEACHER_SHARE)
                export_run(folder.run("teacher"), folder.teacher, onnx=None)
        labelled = folder.teachers_boxes.exists() or folder.config("student").exists()
        if self.inputs.unlabelled and not labelled:
            with stage("unlabelled", f"Labelling up to {len(self.inputs.unlabelled)} pages"):
                self._label()
        with stage("student", "Training the student"):
            self._train("student", 1)
        with stage("export", "Exporting"):
            print(*export_run(folder.run("student"), folder.model, onnx="int8"), sep="\n")

    def _config(self, role: str) -> CfgNode:
        return recipes.base_config(role, self.folder, self.train, self.size, self.request.seed)

    def _seconds(self, share: float) -> float:
        left = self.progress.left - self.plan.closing_seconds
        return share * max(left, _LEAST_SHARE * self.progress.budget)

    def _completed(self) -> CfgNode:
        prepare_run(cfg := self._config("student"))
        return cfg

    def _plan(self) -> planning.Plan:
        step = training.measure_step(cfg := self._completed(), self.progress.budget / 50)
        tried, start = sample_pages(self.val, 4).pages, time.perf_counter()
        for page in tried:
            read_page(page.file_name)
        decoding = (time.perf_counter() - start) * len(self.val.pages) / len(tried)
        costs = {"seconds": self.progress.left, "step": step, "decoding": decoding}
        paintable = not cfg.GRAPHKD.NESTED_CLASSES  # generated layouts have no box inside another
        return planning.make_plan(
            self.request, self.train, len(self.val.pages), paintable=paintable, **costs
        )

    def _train_generator(self) -> None:
        cfg, seconds = self._completed(), max(self._seconds(planning.GENERATOR_SHARE), 2)
        if objection := training.learn_layouts(self.train, cfg, self.folder.generator, seconds):
            self.progress.say(f"Going on without synthetic pages: {objection}")
            self.plan = replace(self.plan, synthetic=False)
            self.folder.state["plan"] = asdict(self.plan)

    def _train(self, role: str, share: float) -> None:
        file = self.folder.config(role)
        if not file.exists():
            cfg = self._config(role)
            recipes.add_stages(cfg, role, self.folder, self.plan, self.request)
            recipes.set_schedule(cfg, self._seconds(share), self.plan, len(self.val.pages))
            write_config(cfg, file)
        training.train(file, self.progress)

    def _label(self) -> None:
        cfg = self._completed()
        cfg.GRAPHKD.TEACHER.MODEL = str(self.folder.teacher)
        pages, seconds = self.inputs.unlabelled, self._seconds(planning.LABELLING_SHARE)
        try:
            label_pages(Labeller(cfg), pages, self.folder.unlabelled, seconds, self.progress.tick)
        except NothingFound as error:
            self.progress.say(f"Going on without unlabelled pages: {error}")
