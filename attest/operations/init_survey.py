"""What `attest init MODEL` finds: the model's files, and the reports that lie near it."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.binding import bind
from attest.core.evidence.record import Evidence
from attest.core.formats.release import Offer
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import role_of, type_from_name
from attest.disk.passport_layout import BUNDLE, default_passport
from attest.disk.paths import inside
from attest.disk.reading import open_regular
from attest.models.hashed import hash_model
from attest.operations.model_names import loads_another, own_name
from attest.readers.detect import find_record
from attest.readers.evidence_files import read_evidence
from attest.readers.mlflow_runs import is_run
from attest.readers.run_folders import is_run_file
from attest.readers.secrets import find_secret

DEPTH, ENTRIES, FILES, BYTES = 4, 20_000, 1_000, 512 * limits.MIB
_SUFFIXES = (".json", ".jsonl", ".eval", ".sarif", ".csv", ".tsv", ".txt", ".log", ".xml")
# Trainer leaves these with every model, whether or not it was evaluated.
_TRAINING_LOGS = ("trainer_state.json", "train_results.json")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
# Signs of a model whose weights lie in a subfolder, or have a name that tells no type.
_MODEL_NAMES = re.compile(
    r"model_index\.json|modules\.json|MLmodel|saved_model\.pb|checkpoint-\d+|model\.(json|txt)"
    r"|.*model.*\.bin|.*\.(joblib|pkl|pickle|pt|pth)\.\w{1,4}"
)
_REWARD_TRAINING = re.compile(
    rb'(?i)\b(?:grpo|ppo|rloo|rlhf|rlvr)\b|"(?:objective/\w*)?rewards?["/]'
)


@dataclass(frozen=True)
class Found:
    path: Path
    evidence: Evidence
    bound: bool


@dataclass
class Survey:
    model: Path
    name: str
    inventory: Inventory
    reports: list[Found] = field(default_factory=list)
    # Reports that cannot go into this passport, and why.
    left_out: dict[Path, str] = field(default_factory=dict)
    # The kinds of those that would be this model's, were it not for a secret.
    held_back: set[str] = field(default_factory=set)
    not_reports: list[Path] = field(default_factory=list)
    other_models: list[Path] = field(default_factory=list)
    limits_met: list[str] = field(default_factory=list)
    # The file that shows that a reward trained it.
    reward_sign: str | None = None

    def of_kind(self, kind: str) -> list[Found]:
        return [one for one in self.reports if one.evidence.record.kind == kind]


def is_model(path: Path) -> bool:
    """A file, or a folder with weights at its top. A project that holds a model is not one."""
    with suppress(OSError):
        return path.is_file() or any(
            _MODEL_NAMES.fullmatch(entry.name)
            or (entry.is_file() and role_of(entry.name, type_from_name(entry.name)) == "weights")
            for entry in path.iterdir()
        )
    return False


def survey(
    model: Path, given: Sequence[Path], jobs: int | None, progress: Progress | None
) -> Survey:
    hashed = hash_model(model, (), default_passport(model), jobs, progress)
    found = Survey(model, own_name(model), Inventory(hashed.manifest))
    seen, budget, count = set(), BYTES, 0
    for path in _candidates(found, given):
        try:
            size = path.stat().st_size
            if (count := count + 1) > FILES:
                found.limits_met.append(f"The search stopped after reading {FILES:,} files.")
                break
            if size > budget:
                over = f"it is past the {BYTES // limits.MIB} MiB that init reads"
                found.left_out[path] = f"{over}, and may be no report"
                continue
            budget -= size
            if path.is_file() and find_record(path) is None:
                found.not_reports += [path] * (inside(path, model) is None)
                continue
            (piece,), _ = read_evidence([(path, Offer())])
        except (InputError, OSError) as error:
            found.left_out[path] = f"it cannot be read: {error}".rstrip(".")
            continue
        if (key := (piece.evidence.entry.record, piece.evidence.entry.run)) not in seen:
            seen.add(key)
            _take(found, path, piece.evidence)
    tied = {one.evidence.entry.record for one in found.reports if one.bound}
    found.reports = [r for r in found.reports if r.bound or r.evidence.entry.record not in tied]
    _leave_out_rival_runs(found, given)
    found.reward_sign = _reward_sign(found)
    return found


def _leave_out_rival_runs(found: Survey, given: Sequence[Path]) -> None:
    """A tracker keeps every attempt, and nothing in one says that it made these weights."""
    runs = [r for r in found.reports if r.path.is_dir() and not r.bound and r.path not in given]
    if len(runs) > 1:
        why = f"it is one of {len(runs):,} MLflow runs. Name this model's with --evidence"
        found.left_out |= {run.path: why for run in runs}
        found.reports = [one for one in found.reports if one not in runs]


def _take(found: Survey, path: Path, evidence: Evidence) -> None:
    record = evidence.record
    binding = bind(record, found.inventory, evidence.run)
    if binding.status == "mismatch":
        found.left_out[path] = (
            f"it is about other weights. {binding.reasons[0].message.rstrip('.')}"
        )
    elif binding.status != "digest" and loads_another(record, found.model, None):
        found.left_out[path] = f"it names another model, {record.named_model}"
    elif secret := find_secret(path):
        found.left_out[path] = f"it holds a secret in {secret}, and would ship with the weights"
        found.held_back.add(record.kind)
    else:
        found.reports.append(Found(path, evidence, binding.status == "digest"))


def _candidates(found: Survey, given: Sequence[Path]) -> Iterator[Path]:
    """Nearest first. Folders that hold other models or passports are not entered."""
    model = found.model
    tops = list(given) or [top for top in (model, Path(), model.parent) if _is_own(top)]
    queue = deque((top, 0) for top in tops)
    visited, entries, too_deep = set(), 0, []
    while queue:
        path, depth = queue.popleft()
        if (real := os.path.realpath(path)) in visited:
            continue
        visited.add(real)
        if path.name == "mlflow.db":
            found.left_out[path] = "it is MLflow's database. Add this model's run as runs:/ID"
        elif os.path.isfile(path):
            other = role_of(path.name, "data") == "configuration" or path.name in _TRAINING_LOGS
            if not depth or (path.suffix.lower() in _SUFFIXES and not other):
                yield from [path] * (not is_run_file(path))
        elif not os.path.isdir(path) or (depth and _is_foreign(path)):
            continue
        elif is_run(path):
            yield path
        elif depth and is_model(path) and not any(map(is_run_file, path.iterdir())):
            found.other_models.append(path)
        elif depth > DEPTH:
            too_deep.append(str(path))
        else:
            with suppress(OSError):
                names = sorted(name for name in os.listdir(path) if not name.startswith("."))
                if entries + len(names) > ENTRIES:
                    found.limits_met.append(f"{path} is past the {ENTRIES:,} entries searched.")
                    continue
                entries += len(names)
                queue.extend((path / name, depth + 1) for name in names)
    if too_deep:
        found.limits_met.append(
            f"Over {DEPTH} folders deep, and not searched: {some(too_deep, 3)}."
        )


def _is_own(folder: Path) -> bool:
    """Not a place that holds everything, where a report could be anyone's."""
    place = folder.resolve()
    shared = place in (place.parent, Path(os.path.expanduser("~"))) or place.name == "snapshots"
    return place.is_dir() and not shared and not place.stat().st_mode & stat.S_ISVTX


def _is_foreign(folder: Path) -> bool:
    return folder.name in _NOT_SEARCHED or any(
        os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", BUNDLE)
    )


def _reward_sign(found: Survey) -> str | None:
    for one in found.reports:
        if one.evidence.record.kind in ("reward-validity", "verifier-reliability", "reward-plan"):
            return one.path.name
    for name in found.inventory.files if found.inventory.manifest.shape == "folder" else ():
        if name == "README.md" or name.rpartition("/")[2] == "trainer_state.json":
            with open_regular(found.model / name) as stream:
                if _REWARD_TRAINING.search(stream.read(limits.MIB)):
                    return name
    return None
