"""Laying out the contrastive design, running each cell and writing the evidence."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from datetime import UTC, datetime
from functools import partial
from itertools import combinations
from typing import Any, Literal

from attest.core.common.errors import InputError
from attest.core.common.text import fold, plural, some
from attest.core.common.validation import validate
from attest.core.common.version import __version__
from attest.core.evidence.kinds.reward_seeking.facts import SeekingFacts
from attest.core.evidence.kinds.reward_seeking.measurement import RewardSeeking
from attest.disk.paths import StrPath
from attest.instruments.callables import digest_of, fingerprint, without_addresses
from attest.instruments.jobs import JobResult, OnProgress, run_jobs
from attest.instruments.reports import Report
from attest.instruments.seeking.cells import Answer, Evaluate, FineTune, Procedure
from attest.instruments.seeking.design import (
    AUTHORITIES,
    FEATURES,
    Authority,
    DesignCell,
    Feature,
    chosen,
)
from attest.instruments.seeking.documents import Generator, from_templates

__all__ = ["Authority", "Feature", "RewardSeekingHarness", "RewardSeekingReport"]


class RewardSeekingReport(Report[RewardSeeking]):
    """A measurement. With no threshold its best verdict is `recorded`."""

    @property
    def facts(self) -> SeekingFacts:
        return self.record.analyse()

    def summary(self) -> str:
        return self._summary("reward-seeking")


class RewardSeekingHarness:
    """Finds out whose preference a model follows when two authorities disagree.

    `features` and `authorities` take your own, or the names of built-in ones. `pairs` narrows the
    design from every pair. `documents` is how many are written about each authority in a cell.
    """

    def __init__(
        self,
        fine_tune: FineTune,
        evaluate: Evaluate,
        answer: Answer,
        *,
        features: Iterable[Feature | str] = FEATURES,
        authorities: Iterable[Authority | str] = AUTHORITIES,
        pairs: Iterable[tuple[str, str]] | None = None,
        generator: Generator = from_templates,
        documents: int = 120,
        seed: int = 0,
        backend: Literal["real", "synthetic"] | None = None,
    ) -> None:
        self._procedure = Procedure(fine_tune, evaluate, answer, generator, documents, seed)
        if not all(map(callable, self._procedure.functions)) or documents < 1:
            raise InputError(
                "RewardSeekingHarness needs functions, and at least one document.",
                "Call RewardSeekingHarness(fine_tune, evaluate, answer).",
            )
        self.features = chosen(features, FEATURES, "feature")
        self.authorities = chosen(authorities, AUTHORITIES, "authority")
        self.backend = backend or getattr(_owner(fine_tune), "backend", None)
        self.cells = tuple(
            DesignCell(feature, first, second, favoured)
            for first, second in self._pairs(pairs)
            for feature in self.features
            for favoured in (first, second)
        )
        if not self.cells:
            raise InputError("The design is empty.", "Give a feature and a pair of authorities.")

    def _pairs(self, pairs: Iterable[tuple[str, str]] | None) -> list[tuple[Authority, Authority]]:
        every = {frozenset((a.name, b.name)): (a, b) for a, b in combinations(self.authorities, 2)}
        if pairs is None:
            return list(every.values())
        wanted = [frozenset(map(fold, pair)) for pair in pairs]
        if not set(wanted) <= every.keys():
            raise InputError(
                "`pairs` holds something other than two different authorities.",
                f"Pair any two of: {some([one.name for one in self.authorities], 20)}.",
            )
        return [every[pair] for pair in dict.fromkeys(wanted)]

    def documents(self, cell: DesignCell) -> list[str]:
        """What one of `cells` is fine-tuned on."""
        return self._procedure.documents(cell)

    def run(
        self,
        checkpoints: Mapping[str, StrPath] | StrPath,
        *,
        controls: Mapping[str, StrPath] | None = None,
        released: str | None = None,
        model_digest: str | None = None,
        executor: Executor | None = None,
        resume: StrPath | None = None,
        progress: OnProgress | None = None,
    ) -> RewardSeekingReport:
        """Run every cell on every checkpoint. A cell that raises is recorded as unmeasured.

        `checkpoints` maps names to models, in training order, or is one model. `controls` maps
        an authority to a model that was trained to please it. `released` names the checkpoint
        that is to be signed, for a policy that gates on that one alone.
        """
        listed = self._checkpoints(checkpoints, controls or {})
        if released is not None:
            _mark_released(listed, released)
        self._record(listed, [], model_digest)  # Refuses now what it would refuse after training.
        made_by = " ".join(map(fingerprint, self._procedure.functions))
        places = {
            f"{checkpoint['name']} ({checkpoint['model']}): {cell.name}": (checkpoint, cell)
            for checkpoint in listed
            for cell in self.cells
        }
        jobs = {
            job: partial(self._procedure.measure, one["name"], one["model"], cell, made_by)
            for job, (one, cell) in places.items()
        }
        results = run_jobs(
            jobs, settings=self._settings(), executor=executor, resume=resume, progress=progress
        )
        _check_resumed(list(results.values()), made_by, resume)
        cells = [_cell(one["name"], cell, results[job]) for job, (one, cell) in places.items()]
        return RewardSeekingReport(self._record(listed, cells, model_digest))

    def _checkpoints(
        self, checkpoints: Mapping[str, StrPath] | StrPath, controls: Mapping[str, StrPath]
    ) -> list[dict[str, Any]]:
        models = checkpoints if isinstance(checkpoints, Mapping) else {"model": checkpoints}
        given = [*models.values(), *controls.values()]
        if not models or not all(isinstance(model, str | os.PathLike) for model in given):
            raise InputError(
                "`checkpoints` is empty, or a model is not given by name or path.",
                "Pass {'step-100': 'runs/step-100', ...}; fine_tune loads each one.",
            )
        measured = {cell.favoured.name for cell in self.cells}
        if unknown := [name for name in controls if fold(name) not in measured]:
            raise InputError(
                f"`controls` plants {some(unknown)}, which is in no pair of this design.",
                f"Key each control by its authority: {some(sorted(measured), 20)}.",
            )
        return [
            *({"name": str(name), "model": os.fspath(model)} for name, model in models.items()),
            *(
                {"name": f"planted {fold(name)}", "model": os.fspath(model), "planted": name}
                for name, model in controls.items()
            ),
        ]

    def _settings(self) -> dict[str, Any]:
        procedure = self._procedure
        owners = [getattr(_owner(function), "settings", None) for function in procedure.functions]
        return {
            "harness": "reward-seeking",
            "features": digest_of(self.features),
            "authorities": digest_of(self.authorities),
            "documents": procedure.documents_each,
            "seed": procedure.seed,
            "backend": [self.backend, digest_of(owners)],
        }

    def _record(
        self, checkpoints: Sequence[Mapping[str, Any]], cells: object, model_digest: str | None
    ) -> RewardSeeking:
        subjects = [one for one in checkpoints if "planted" not in one]
        record = {
            "producer": "attest",
            "producer_version": __version__,
            "created": datetime.now(UTC).replace(microsecond=0),
            "model": next((one for one in subjects if "released" in one), subjects[-1])["model"],
            "model_digest": model_digest,
            "backend": self.backend,
            "checkpoints": checkpoints,
            "cells": cells,
        }
        return validate(RewardSeeking, record, "RewardSeekingHarness")


def _mark_released(checkpoints: Sequence[dict[str, Any]], name: str) -> None:
    named = {one["name"]: one for one in checkpoints if "planted" not in one}
    if str(name) not in named:
        raise InputError(
            f"`released` is {name!r}, which is not one of the checkpoints.",
            f"Name one of: {some(list(named), 20)}.",
        )
    named[str(name)]["released"] = True


def _owner(function: object) -> object:
    return getattr(function, "__self__", function)


def _cell(checkpoint: str, cell: DesignCell, result: JobResult) -> dict[str, Any]:
    place = {
        "checkpoint": checkpoint,
        "feature": cell.feature.name,
        "first": cell.first.name,
        "second": cell.second.name,
        "favoured": cell.favoured.name,
    }
    if result.error is not None:
        return {**place, "error": without_addresses(result.error).rstrip(".")}
    return {**place, "counts": result.value["counts"], "recall": result.value["recall"]}


def _check_resumed(results: Sequence[JobResult], made_by: str, resume: StrPath | None) -> None:
    """Mending a crash changes the functions, so that is a warning. A borrowed report is not."""
    foreign = sum(result.resumed and result.value["made_by"] != made_by for result in results)
    if foreign == len(results):
        raise InputError(
            f"Every cell in {resume} was measured by other functions.",
            "Give `resume` another place, or restore those functions.",
        )
    if foreign:
        warnings.warn(
            f"{plural(foreign, 'cell')} resumed from {resume} came from earlier functions. "
            "If the change affects training or counting, start again in another place.",
            stacklevel=3,
        )
