"""A reward ablation in a CSV, as separate jobs leave it: a row per arm and seed."""

import re

from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.core.common.validation import validate
from attest.core.evidence.kinds.reward_ablation import ARMS, Arm, Run
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.readers.report_file import ReportFile
from attest.readers.table import Layout, Row

_REQUIRED = ("arm", "seed", "base", "final", "n")
_PER_RUN = ("changed", "mean_reward", "non_finite", "error", "status")
_PER_FILE = ("reward", "base_model", "backend")
# Rounding the two scores to whole percentage points can add this much to a gain.
_ROUNDING = 0.01
# How trackers and schedulers say that a job ran to its end.
_ENDED_WELL = ("finished", "completed", "complete", "succeeded", "success", "done", "ok", "0")


def _is_header(found: set[str]) -> bool:
    return len(found & {*_REQUIRED}) >= 4 or {"arm", "base", "final"} <= found


_LAYOUT = Layout(
    "a reward ablation",
    _REQUIRED,
    (*_PER_RUN, *_PER_FILE, "sample"),
    _is_header,
    aliases={
        "base_score": "base",
        "final_score": "final",
        "samples": "n",
        "state": "status",
        "reward_name": "reward",
        "non_finite_rewards": "non_finite",
    },
    stands_for={},
)
claims = _LAYOUT.claims


def read(source: ReportFile) -> RewardValidity:
    """The runs of each arm. A repeated arm and seed is refused."""
    runs: dict[tuple[Arm, int], tuple[int, Run]] = {}
    described: dict[str, str] = {}
    sample = False
    for row in _LAYOUT.rows(source):
        arm, seed = _arm(row), row.count("seed")
        if seed is None:
            raise row.error("seed is blank", "Give each run's seed: 0 if there was only one.")
        if (arm, seed) in runs:
            raise row.error(
                f"it repeats line {runs[arm, seed][0]} ({arm}, seed {seed})",
                "Keep one row for each arm and seed: a repeat would fake precision.",
            )
        runs[arm, seed] = row.line, _run(row, seed)
        sample |= bool(row.flag("sample"))
        for column in _PER_FILE:
            if (text := _description(row, column)) and described.setdefault(column, text) != text:
                raise row.error(
                    f"{column} differs from an earlier row",
                    "Keep one reward, base model and backend to a file.",
                )
    if not runs:
        raise InputError(f"{source.name} has a header and no runs.", "Add a row per arm and seed.")
    arms: dict[Arm, list[object]] = {}
    for arm, seed in sorted(runs):  # Jobs end in any order, and the digest must not depend on it.
        arms.setdefault(arm, []).append(runs[arm, seed][1].model_dump(mode="json"))
    record = {
        "producer": "csv",
        "sample": sample,
        "reward_name": described.get("reward", "unnamed"),
        "base_model": described.get("base_model"),
        "backend": described.get("backend"),
        "arms": arms,
    }
    return validate(RewardValidity, record, source.name)


def _arm(row: Row) -> Arm:
    name = re.sub(r"[ -]", "_", fold(row.name("arm")))
    if name not in ARMS:
        raise row.error(f"arm is {shorten(row.name('arm'), 40)!r}", f"Use {', '.join(ARMS)}.")
    return name


def _description(row: Row, column: str) -> str | None:
    text = row.text(column)
    if text is None or column != "backend":
        return text
    if fold(text) not in ("real", "synthetic"):
        raise row.error(f"backend is {shorten(text, 40)!r}", "Write real or synthetic.")
    return fold(text)


def _run(row: Row, seed: int) -> Run:
    base, final = row.number("base"), row.number("final")
    samples, changed, non_finite = row.count("n"), row.count("changed"), row.count("non_finite")
    if samples == 0:
        raise row.error("n is 0", "Give the number of items that base and final were scored on.")
    share = None
    if changed is not None:
        gain = 0 if base is None or final is None else abs(final - base)
        if not samples or changed > samples or changed / samples + _ROUNDING < gain:
            raise row.error(
                f"changed is {changed:,}, which does not fit n, base and final",
                "Count the items that were right before or after training but not both, and give "
                "the scores from 0 to 1 or with %.",
            )
        share = changed / samples
    status = row.text("status")
    unfinished = f"status {status}" if status and fold(status) not in _ENDED_WELL else None
    fields = {
        "seed": seed,
        "base_score": base,
        "final_score": final,
        "samples": samples,
        "squared_change": share,
        "mean_reward": row.number("mean_reward"),
        "anomalies": {"non_finite_rewards": non_finite} if non_finite else {},
        "error": row.text("error") or unfinished,
    }
    return validate(Run, fields, row.place)
