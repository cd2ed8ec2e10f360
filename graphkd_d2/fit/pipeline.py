"""The stages of a fit, in order. Each is skipped if its result is there."""

import json
import time
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.config_files import write_config
from graphkd_d2.data.labeller import Labeller
from graphkd_d2.data.unlabelled import NothingFound, label_pages
from graphkd_d2.distill.rcnn import has_native_bf16
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.evaluation.report import page_names
from graphkd_d2.export.folder import export_run
from graphkd_d2.fit import history, recipes, training
from graphkd_d2.fit import plan as planning
from graphkd_d2.fit.datasets import store
from graphkd_d2.fit.family import rank_families
from graphkd_d2.fit.folder import FitFolder
from graphkd_d2.fit.inputs import Inputs, Request, Split
from graphkd_d2.fit.progress import Progress, logging_to
from graphkd_d2.fit.report import write_report
from graphkd_d2.zoo.folder import ModelFolder
from read_d2.pages.files import file_digest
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
        split = None if folder.val.exists() else inputs.split()
        with (
            folder.claimed(),
            logging_to(folder.log),
            closing(Progress(folder, 60 * request.minutes, started)) as progress,
        ):
            _Fit(inputs, folder, progress).run(split)
    return dict(json.loads(folder.results.read_bytes()))


class _Fit:
    def __init__(self, inputs: Inputs, folder: FitFolder, progress: Progress) -> None:
        self.inputs, self.folder, self.progress = inputs, folder, progress
        self.request = inputs.request

    @cached_property
    def start(self) -> ModelFolder:
        """The model of ``--from``, or else the one that was chosen when the fit began."""
        return self.inputs.start or zoo.find_model(self.folder.state["start"])

    @cached_property
    def teacher_start(self) -> ModelFolder:
        if teacher := history.teacher_of(self.start):
            return teacher
        return zoo.find_model(f"{next(iter(rank_families(self.train)))}_teacher")

    @cached_property
    def least_size(self) -> int:
        least = self.start.settings.size[1]
        return self.request.size or planning.input_size(self.inputs.pages, least)

    @property
    def plan(self) -> planning.Plan:
        return planning.Plan(**self.folder.state["plan"])

    def run(self, split: Split | None) -> None:
        folder, stage = self.folder, self.progress.stage
        if split:
            self._prepare(split)
        sets = folder.datasets()
        self.train, self.val = sets["training"], sets["validation"]
        if "plan" not in folder.state:
            with stage("plan", "Timing a few steps"):
                self._make_plan(self._time_step("student"))
        while not folder.model.exists():
            try:
                self._train_all()
            except training.Outpaced as outpaced:
                self._plan_again(outpaced.seconds)
        with stage("report", "Scoring, and writing the report"):
            self._list_training_pages()
            write_report(folder)

    def _prepare(self, split: Split) -> None:
        folder, (start, reason) = self.folder, self._choose_start(split.train)
        for note in (f"Starting from {start}{reason}", *split.notes):
            self.progress.say(note)
        counts = f"{len(split.train.pages)} pages, and {len(split.val.pages)} to score on"
        with self.progress.stage("data", f"Preparing {counts} ({split.how})"):
            names = page_names(split.val.pages + split.train.pages)[: len(split.val.pages)]
            folder.state.update(start=start, split=split.how, validation_names=names)
            folder.save()
            history.write_digests(folder.train.parent, split.trained)
            self._store(split.train, folder.train)
            self._store(split.val, folder.val)

    def _choose_start(self, train: Collection) -> tuple[str, str]:
        """The name of the model to start from, and the reason for it."""
        if self.inputs.start:
            return history.short_name(self.inputs.start), ""
        scores = rank_families(train)
        figures = ", ".join(f"{family} {score:.0f}" for family, score in scores.items())
        reason = f", whose family best finds your boxes (F1: {figures}); --from gives another"
        return zoo.full_name(f"{next(iter(scores))}_tiny"), reason

    def _store(self, pages: Collection, file: Path) -> None:
        seconds, side = planning.COPYING_SHARE * self.progress.left, 2 * self.least_size
        if left := store(pages, file, side, seconds, self.progress.tick):
            self.progress.say(
                f"{left} large scans were not copied in time, and will slow the training: more "
                f"--minutes, or scans of at most {side} pixels, would help"
            )

    def _time_step(self, role: str) -> float:
        cfg = self._prepared(self.least_size, role)
        return training.measure_step(cfg, self.progress.budget / 50)

    def _make_plan(self, step: float) -> None:
        tried, start = self.val.spaced(4).pages, time.perf_counter()
        for page in tried:
            read_page(page.file_name)
        decoding = (time.perf_counter() - start) * len(self.val.pages) / len(tried)
        make = partial(
            planning.make_plan,
            *(self.request, self.train, len(self.val.pages)),
            size=self.least_size,
            step=step,
            decoding=decoding,
            float32=not has_native_bf16(torch.device("cpu")),
        )
        plan = make(seconds=self.progress.left)
        if plan.distil:  # A teacher may be any number of times as slow as its student.
            cost = self._time_step("teacher") / step
            plan = make(seconds=self.progress.left, teacher_cost=cost)
        self.folder.state["plan"] = asdict(plan)

    def _plan_again(self, run_step: float) -> None:
        plan = self.plan
        with self.progress.stage("plan", "The machine is less busy now: planning again"):
            self.folder.discard_run(role := "teacher" if plan.distil else "student")
            step = plan.step_seconds * run_step / plan.run_step_seconds(role)
            self._make_plan(step * (self.least_size / plan.size) ** 2)

    def _train_all(self) -> None:
        folder, plan, stage = self.folder, self.plan, self.progress.stage
        self.progress.say(
            f"At {plan.step_seconds:.2f} s a step: {'with' if plan.synthetic else 'no'} synthetic "
            f"pages, {'with a' if plan.distil else 'no'} teacher, pages of {plan.size} pixels"
        )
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
        with stage("student", f"Training the {'student' if plan.distil else 'model'}"):
            self._train("student", 1)
        with stage("export", "Exporting"):
            print(*export_run(folder.run("student"), folder.model, onnx="int8"), sep="\n")

    def _config(self, role: str, size: int) -> CfgNode:
        start = self.teacher_start if role == "teacher" else self.start
        scale = size / self.start.settings.size[1]
        return recipes.base_config(role, self.folder, start, scale, self.request.seed)

    def _prepared(self, size: int, role: str = "student") -> CfgNode:
        prepare_run(cfg := self._config(role, size))
        return cfg

    def _seconds(self, share: float) -> float:
        left = self.progress.left - self.plan.closing_seconds
        return share * max(left, _LEAST_SHARE * self.progress.budget)

    def _train_generator(self) -> None:
        cfg, seconds = (
            self._prepared(self.plan.size),
            max(self._seconds(planning.GENERATOR_SHARE), 2),
        )
        if objection := training.learn_layouts(self.train, cfg, self.folder.generator, seconds):
            self.progress.say(f"Going on without synthetic pages: {objection}")
            self.folder.state["plan"] = asdict(replace(self.plan, synthetic=False))

    def _train(self, role: str, share: float) -> None:
        file, plan = self.folder.config(role), self.plan
        if not file.exists():
            cfg = self._config(role, plan.size)
            recipes.add_stages(cfg, role, self.folder, plan, self.request)
            recipes.set_schedule(cfg, self._seconds(share), plan, len(self.val.pages), role)
            write_config(cfg, file)
        is_first = role == "teacher" or not plan.distil  # after it, a new plan would lose too much
        training.train(file, self.progress, plan.run_step_seconds(role) if is_first else 0)

    def _label(self) -> None:
        cfg = self._prepared(self.plan.size)
        cfg.GRAPHKD.TEACHER.MODEL = str(self.folder.teacher)
        pages, seconds = self.inputs.unlabelled, self._seconds(planning.LABELLING_SHARE)
        try:
            label_pages(Labeller(cfg), pages, self.folder.unlabelled, seconds, self.progress.tick)
        except NothingFound as error:
            self.progress.say(f"Going on without unlabelled pages: {error}")

    def _list_training_pages(self) -> None:
        """Let the models carry the list with them, so that no later round scores on its pages."""
        folder, taught = self.folder, self.folder.datasets().get("unlabelled")
        if digests := history.read_digests(folder.train.parent):  # a fit of version 1 has none
            if folder.teacher.exists():
                history.write_digests(folder.teacher, digests)
            digests.update(file_digest(page.file_name) for page in (taught.pages if taught else ()))
            history.write_digests(folder.model, digests)
