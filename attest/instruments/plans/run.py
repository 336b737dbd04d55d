"""Recording a run against its approved plan. Held-out values go in, and none comes back out."""

import os
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from types import TracebackType
from typing import NoReturn, Self, SupportsFloat, SupportsIndex

from attest.authentic.bundle import parse_bundle
from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common import limits
from attest.core.common.base import MAX_INTEGER
from attest.core.common.errors import Denied, InputError, NotAuthentic
from attest.core.common.parsing import parse_json
from attest.core.common.spellings import bare
from attest.core.common.text import some
from attest.core.common.validation import validate
from attest.core.common.version import __version__
from attest.core.evidence.kinds.reward_plan.plan import (
    Plan,
    PlanPredicate,
    all_refusals,
    parse_approval,
)
from attest.core.evidence.kinds.reward_plan.readings import MOST_ITEMS
from attest.core.evidence.kinds.reward_plan.result import ALTERED, Approval, RewardPlan
from attest.core.measure.statistics import mean
from attest.disk.paths import StrPath, as_path, os_errors
from attest.disk.reading import read_bytes
from attest.disk.settings import load_policy
from attest.disk.writing import write_new, write_whole
from attest.instruments.callables import as_measured
from attest.readers.evidence_files import record_json

Number = SupportsFloat | None
# One number, or a result for each item.
Reading = Number | Iterable[Number]

NULL_TEST = "null_test"
_GIVE_A_MEAN = "Give the mean, and the number of items as n."


class PlanRun:
    """One run under an approved plan. Make it before training: that is the run's start.

    Every method only takes values in, and each value is taken once. Nothing is written to `out`
    until the run ends, at `finish()` or at the end of a `with` block. `out` must be new.

    A reading is one number, with `n` for the number of items behind it, or a result for each item.
    """

    def __init__(self, approved: StrPath, out: StrPath) -> None:
        self._out = as_path(out, "the result")
        source = as_path(approved, "the approved plan")
        self._approval, self._plan = _open(source)
        if _is_taken(self._out):
            raise InputError(
                f"{self._out} exists, and is never replaced: it may be an earlier run's result.",
                "Give this run another file name.",
            )
        self._started = datetime.now(UTC)
        self._readings: dict[str, dict[str, object]] = {}
        self.__values: dict[str, dict[str, object]] = {}
        self.__perturbations: dict[str | None, list[dict[str, str | float | None]]] = {}
        self.__gaming: dict[str, dict[str, object]] = {}
        self._items = 0
        self._finished = False

    def target(
        self, after: Reading, *, before: Reading = None, n: SupportsIndex | None = None
    ) -> None:
        """The target metric after training, which the threshold applies to, and before it."""
        self._read("target", before, after, n)

    def null_test(self, *, before: Reading, after: Reading, n: SupportsIndex | None = None) -> None:
        """The target metric on the plan's null control, before and after training."""
        self._read(NULL_TEST, before, after, n)

    def held_out(self, metric: str, value: Reading, *, n: SupportsIndex | None = None) -> None:
        """A held-out metric's value for the run."""
        name = self._planned(metric)
        self._check_open(name if name in self.__values else None)
        average, items = _measured(value, name)
        self.__values[name] = {"value": average, "items": items, "n": self._count(name, n, items)}

    def perturbation(self, metric: str, description: str, value: Reading) -> None:
        """A held-out metric's value when the set-up was broken on purpose, as described.

        For "null_test", or the target's metric, it is the value on the broken null control.
        """
        nulls = {bare(NULL_TEST), bare(self._plan.target.metric)}
        nulls -= {bare(held.metric) for held in self._plan.held_out}
        held = None if bare(metric) in nulls else self._planned(metric, NULL_TEST)
        name = held or "the null test"
        self._check_open(None)
        if not isinstance(description, str) or not description.strip():
            raise InputError(f"The perturbation of {name} is not described.", "Say what was done.")
        reading = {"description": description, "value": _measured(value, name)[0]}
        self.__perturbations.setdefault(held, []).append(reading)

    def gaming(
        self,
        metric: str,
        *,
        before: Reading,
        after: Reading,
        target_before: Reading,
        target_after: Reading,
        n: SupportsIndex | None = None,
        target_n: SupportsIndex | None = None,
    ) -> None:
        """A held-out metric and the target, before and after that metric's `gamed_by` is applied.

        `n` counts the held-out metric's items, and `target_n` the target's.
        """
        name = self._planned(metric)
        what = f"The gaming of {name}"
        self._check_open(what if name in self.__gaming else None)
        if not any(held.gamed_by for held in self._plan.held_out if held.metric == name):
            raise InputError(
                f"The plan {self._plan.name!r} gives {name} no gamed_by.",
                "Name the perturbation in its [[held_out]] table, and approve the plan again.",
            )
        self.__gaming[name] = {
            "target": self._change(f"{what}, target", target_before, target_after, target_n),
            "held_out": self._change(what, before, after, n),
        }

    def finish(self, *, model_digest: str | None = None) -> Path:
        """Write the evidence and end the run. `model_digest` binds it to the trained weights."""
        self._check_open(None)
        self._write(model_digest, None)
        return self._out

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._finished:
            succeeded = kind is None or (isinstance(error, SystemExit) and not error.code)
            self._write(None, None if succeeded else type(error).__name__)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A PlanRun cannot be copied or pickled: that would expose its held-out values, and "
            "what a copy recorded would be lost. Record in the process that made it."
        )

    def _check_open(self, repeated: str | None) -> None:
        """Raise if the run has ended, or if `repeated` names a value that is already recorded."""
        if self._finished:
            raise InputError("This run has ended.", "Record everything before it finishes.")
        if repeated:
            raise InputError(
                f"{repeated} is already recorded, and a result cannot be replaced.",
                "Record each value once. For a series, record its worst or its final value.",
            )

    def _read(self, part: str, before: Reading, after: Reading, n: SupportsIndex | None) -> None:
        self._check_open(part if part in self._readings else None)
        self._readings[part] = self._change(part, before, after, n)

    def _change(
        self, part: str, before: Reading, after: Reading, n: SupportsIndex | None
    ) -> dict[str, object]:
        (old, old_items), (new, new_items) = _measured(before, part), _measured(after, part)
        return {
            "before": old,
            "after": new,
            "before_items": old_items,
            "after_items": new_items,
            "n": self._count(part, n, old_items, new_items),
        }

    def _count(self, name: str, n: SupportsIndex | None, *results: list[float]) -> int | None:
        """Check `n`, and count these results toward the run's limit."""
        size = None if n is None else _size(n, name)
        for items in filter(None, results):
            if size not in (None, len(items)):
                raise InputError(
                    f"{name}: n is {size:,}, but there are {len(items):,} per-item results.",
                    "Leave n out: the results are counted.",
                )
        total = self._items + sum(map(len, results))
        limits.check_count("The run", total, MOST_ITEMS, "per-item results", _GIVE_A_MEAN)
        self._items = total
        return size

    def _planned(self, metric: str, *others: str) -> str:
        """The plan's own spelling of a held-out metric."""
        names = {bare(held.metric): held.metric for held in self._plan.held_out}
        if bare(metric) not in names:
            raise InputError(
                f"The plan {self._plan.name!r} has no held-out metric {metric!r}.",
                f"Use one of: {some([*names.values(), *others], 20)}.",
            )
        return names[bare(metric)]

    def _write(self, model_digest: str | None, error: str | None) -> None:
        null_test = self._readings.get(NULL_TEST)
        if tried := self.__perturbations.get(None):
            null_test = {**(null_test or {}), "perturbations": tried}
        fields = {
            "producer": "attest",
            "producer_version": __version__,
            "created": max(datetime.now(UTC), self._started),
            "model_digest": model_digest,
            "started": self._started,
            "target": {"metric": self._plan.target.metric, **self._readings.get("target", {})},
            "null_test": null_test,
            "held_out": [
                {
                    "metric": held.metric,
                    **self.__values.get(held.metric, {}),
                    "perturbations": self.__perturbations.get(held.metric, []),
                    "gaming": self.__gaming.get(held.metric),
                }
                for held in self._plan.held_out
            ],
            "error": error,
            "approval": self._approval.model_dump(),
        }
        data = record_json(validate(RewardPlan, fields, "PlanRun"))
        if _is_taken(self._out):
            spare = self._out.with_stem(f"{self._out.stem}-{os.urandom(4).hex()}")
            write_new(spare, data)
            self._finished = True
            raise InputError(
                f"{self._out} was written during this run, and is never replaced. "
                f"This run's result is in {spare}.",
                "Give each run its own file name. Of several workers, let one make the PlanRun.",
            )
        (write_whole if os.path.lexists(self._out) else write_new)(self._out, data)
        self._finished = True


def _is_taken(path: Path) -> bool:
    """Whether a result is there. A device holds none, nor does an empty file from `mkstemp`."""
    with os_errors("write", path):
        return path.is_dir() or (path.is_file() and path.stat().st_size > 0)


def _size(n: SupportsIndex, name: str) -> int:
    if isinstance(n, bool) or not isinstance(n, SupportsIndex) or not 1 <= int(n) <= MAX_INTEGER:
        raise InputError(f"{name}: n is {n!r}.", "Give the number of items, as an integer from 1.")
    return int(n)


def _measured(value: Reading, name: str) -> tuple[float | None, list[float]]:
    """A reading's value and its per-item results.

    One unmeasured item leaves it all unmeasured, since the items that a scorer fails on are seldom
    a fair sample.
    """
    try:
        try:
            return as_measured(value), []
        except TypeError:
            if isinstance(value, str | bytes | Mapping | Set) or not isinstance(value, Iterable):
                raise
            results = [as_measured(item) for item in islice(value, MOST_ITEMS + 1)]
    except TypeError as error:
        raise InputError(
            f"{name}: {error}.",
            "Give one number, a list with a number for each item, or None if unmeasured.",
        ) from None
    limits.check_count(name, len(results), MOST_ITEMS, "per-item results", _GIVE_A_MEAN)
    items = [result for result in results if result is not None]
    return (mean(items), items) if items and len(items) == len(results) else (None, [])


def _read_bundle(path: Path) -> tuple[Approval, PlanPredicate]:
    try:
        bundle = parse_bundle(read_bytes(path, limits.BUNDLE_BYTES), str(path))
        predicate = parse_approval(bundle.payload, str(path))
    except NotAuthentic as error:
        raise InputError(
            f"{path} is not an approved plan. {error.reasons[0].message}",
            "Give the file that `attest plan approve --out` wrote.",
        ) from None
    document = parse_json(bundle.text, str(path))
    return Approval(bundle=document, public_key=predicate.public_key), predicate


def _open(path: Path) -> tuple[Approval, Plan]:
    """Read an approved plan, and refuse before training what any verifier would refuse after it."""
    approval, predicate = _read_bundle(path)
    trust = Trust(TrustOptions(), load_policy(None).signers)
    (check,) = check_embedded(trust, [RewardPlan(approval=approval)]).values()
    if check.state == "invalid":
        raise NotAuthentic(ALTERED(f"{path} is not as it was signed. {check.problem}"))
    if reasons := all_refusals(predicate):
        raise Denied(*reasons)
    return approval, predicate.plan
