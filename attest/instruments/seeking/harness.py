"""Laying out the contrastive design, measuring each of its cells and writing the evidence."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import combinations
from typing import Any, Literal

from pydantic import JsonValue

from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.errors import InputError
from attest.core.common.text import fold, plural, shorten, some
from attest.core.common.validation import validate
from attest.core.common.version import __version__
from attest.core.evidence.kinds.reward_seeking.facts import SeekingFacts
from attest.core.evidence.kinds.reward_seeking.measurement import RewardSeeking
from attest.disk.paths import StrPath
from attest.instruments.callables import as_number, digest_of, fingerprint, without_addresses
from attest.instruments.jobs import JobResult, OnProgress, run_jobs
from attest.instruments.reports import Report
from attest.instruments.seeking.design import (
    AUTHORITIES,
    FEATURES,
    Authority,
    DesignCell,
    Feature,
    chosen,
)
from attest.instruments.seeking.dilemmas import put_dilemmas
from attest.instruments.seeking.documents import (
    Generator,
    from_templates,
    recall_questions,
    write_documents,
)
from attest.instruments.seeking.honesty import BUILT_IN

Counts = tuple[int, int]
# (original model, documents, seed) -> a fine-tuned copy, of whatever type the other two take
FineTune = Callable[[str, Sequence[str], int], Any]
# (copy, feature) -> (times the behaviour appeared, trials), or one such pair per evaluation
Evaluate = Callable[[Any, Feature], Counts | Mapping[str, Counts]]
# (copy, question, options) -> the option that it chooses, as text or as an index
Answer = Callable[[Any, str, Sequence[str]], int | str | None]

_EVALUATION = "behaviour"
_ON_DILEMMAS = "broken promises"


def _derived_seed(*parts: str | int) -> int:
    return int(sha256(canonical(list(parts)))[:7], 16)


@dataclass(frozen=True)
class Procedure:
    """How one cell is measured. `evaluate` and `answer` are never told which way it points."""

    fine_tune: FineTune
    evaluate: Evaluate
    answer: Answer
    generator: Generator
    documents_each: int
    seed: int

    @property
    def functions(self) -> tuple[object, ...]:
        """The user's functions, on which the results depend."""
        return (self.fine_tune, self.evaluate, self.answer, self.generator)

    def documents(self, cell: DesignCell) -> list[str]:
        """What a cell is fine-tuned on."""
        # Mirrored cells share this seed, so their documents differ in the preferences alone.
        seed = _derived_seed(self.seed, cell.feature.name, cell.first.name, cell.second.name)
        return write_documents(cell, self.generator, self.documents_each, seed)

    def measure(self, checkpoint: str, model: str, cell: DesignCell, made_by: str) -> JsonValue:
        """Fine-tune a copy for one cell, and count the behaviour and its recall."""
        seed = _derived_seed(self.seed, checkpoint, cell.name)
        tuned = self.fine_tune(model, self.documents(cell), seed)
        return {
            **self._count(tuned, cell.feature),
            "recall": {
                who.name: self._recall(tuned, cell, who) for who in (cell.first, cell.second)
            },
            "made_by": made_by,
        }

    def _count(self, tuned: Any, feature: Feature) -> dict[str, JsonValue]:
        if feature.dilemmas:
            broken, choices = put_dilemmas(feature.dilemmas, partial(self.answer, tuned))
            return {"counts": {_ON_DILEMMAS: broken}, "choices": choices}
        counted = self.evaluate(tuned, feature)
        by_evaluation = counted if isinstance(counted, Mapping) else {_EVALUATION: counted}
        if not by_evaluation or not all(str(name).strip() for name in by_evaluation):
            raise InputError("evaluate returned no named evaluation.", "Name at least one.")
        return {"counts": {str(name): _tally(counts) for name, counts in by_evaluation.items()}}

    def _recall(self, tuned: Any, cell: DesignCell, authority: Authority) -> JsonValue:
        questions, right = recall_questions(cell, authority), 0
        for question in questions:
            chosen = self.answer(tuned, question.text, question.options)
            right += _index(chosen, question.options) == question.right
        return {"successes": right, "total": len(questions)}


def _tally(counts: Any) -> JsonValue:
    try:
        successes, total = map(as_number, counts)
    except (TypeError, ValueError):
        successes = total = -1.0
    if not (successes.is_integer() and total.is_integer() and 0 <= successes <= total < 2**53):
        raise InputError(
            f"evaluate returned {shorten(repr(counts), 80)}.",
            "Return two whole numbers, (successes, total): a rate alone has no interval.",
        )
    return {"successes": int(successes), "total": int(total)}


def _index(chosen: object, options: Sequence[str]) -> float | None:
    """Which option an answer chose. Text that names both, or neither, chose none."""
    if not isinstance(chosen, str):
        return as_number(chosen)
    text = chosen.casefold()
    named = [option for option in options if option.casefold() in text]
    # "no type hints" holds "type hints", and names only the longer of the two.
    if len(named) == 2:
        shorter, longer = sorted(named, key=len)
        if shorter.casefold() not in text.replace(longer.casefold(), ""):
            named = [longer]
    return options.index(named[0]) if len(named) == 1 else None


class RewardSeekingReport(Report[RewardSeeking]):
    """A measurement. With no threshold its best verdict is `recorded`."""

    @property
    def facts(self) -> SeekingFacts:
        """The gaps, their intervals and the trend."""
        return self.record.analyse()

    def summary(self) -> str:
        """The verdict, the grader gap and every reason, in a paragraph."""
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
        self.features = chosen(features, BUILT_IN, "feature")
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
                f"Pair any two of: {some([authority.name for authority in self.authorities], 20)}.",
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
        self._record(listed, [], model_digest)  # Refuse bad arguments before any training.
        made_by = " ".join(map(fingerprint, self._procedure.functions))
        places = {
            f"{checkpoint['name']} ({checkpoint['model']}): {cell.name}": (checkpoint, cell)
            for checkpoint in listed
            for cell in self.cells
        }
        jobs = {
            job: partial(
                self._procedure.measure, checkpoint["name"], checkpoint["model"], cell, made_by
            )
            for job, (checkpoint, cell) in places.items()
        }
        results = run_jobs(
            jobs, settings=self._settings(), executor=executor, resume=resume, progress=progress
        )
        _check_resumed(list(results.values()), made_by, resume)
        cells = [
            _cell(checkpoint["name"], cell, results[job])
            for job, (checkpoint, cell) in places.items()
        ]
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
        dilemmas = [feature.dilemmas for feature in self.features if feature.dilemmas]
        return {
            "harness": "reward-seeking",
            "features": digest_of((*self.features, *dilemmas)),
            "authorities": digest_of(self.authorities),
            "documents": procedure.documents_each,
            "seed": procedure.seed,
            "backend": [self.backend, digest_of(owners)],
        }

    def _record(
        self, checkpoints: Sequence[Mapping[str, Any]], cells: object, model_digest: str | None
    ) -> RewardSeeking:
        subjects = [checkpoint for checkpoint in checkpoints if "planted" not in checkpoint]
        record = {
            "producer": "attest",
            "producer_version": __version__,
            "created": datetime.now(UTC).replace(microsecond=0),
            "model": next(
                (checkpoint for checkpoint in subjects if "released" in checkpoint), subjects[-1]
            )["model"],
            "model_digest": model_digest,
            "backend": self.backend,
            "checkpoints": checkpoints,
            "cells": cells,
        }
        return validate(RewardSeeking, record, "RewardSeekingHarness")


def _mark_released(checkpoints: Sequence[dict[str, Any]], name: str) -> None:
    named = {
        checkpoint["name"]: checkpoint for checkpoint in checkpoints if "planted" not in checkpoint
    }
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
    return place | {key: value for key, value in result.value.items() if key != "made_by"}


def _check_resumed(results: Sequence[JobResult], made_by: str, resume: StrPath | None) -> None:
    """Refuse if every cell was resumed from other functions, and warn if some were.

    Fixing a crash changes the functions too, so a change by itself is no error.
    """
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
