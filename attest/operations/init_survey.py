"""What `attest init MODEL` finds: the model's files, and the reports that lie near it."""

import os
import re
import stat
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.binding import MISNAMED, bind
from attest.core.evidence.record import Evidence
from attest.core.evidence.registry import REWARD_TESTS
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import role_of, type_from_name
from attest.core.inventory.variants import is_format_folder
from attest.disk.passport_layout import BUNDLE, default_passport
from attest.disk.paths import beside, inside
from attest.models.hashed import HashedModel
from attest.operations.assembling import Description, Part, assemble
from attest.operations.model_names import own_name
from attest.operations.own_evidence import with_name_settled
from attest.operations.reward_signs import reward_sign
from attest.operations.upstream import HUB, download_of
from attest.readers.detect import find_record, read_file
from attest.readers.lm_eval_samples import SAMPLES_NAME
from attest.readers.mlflow_runs import is_run
from attest.readers.model_card import read_card
from attest.readers.offers import read_report
from attest.readers.private_originals import with_public_record
from attest.readers.run_folders import Runs, is_run_file
from attest.readers.secrets import find_secret

# The search's limits: on nested folders, on entries listed, and on files and bytes read.
DEPTH, ENTRIES, FILES, BYTES = 4, 20_000, 1_000, 512 * limits.MIB
_SUFFIXES = (
    *(".json", ".jsonl", ".eval", ".sarif", ".txt", ".log", ".xml"),
    *(".csv", ".tsv", ".xlsx", ".yaml", ".yml"),
)
# Trainer leaves these with every model, whether or not it was evaluated.
_TRAINING_LOGS = ("trainer_state.json", "train_results.json")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
# Signs of a model whose weights lie in a subfolder, or have a name that tells no type.
_MODEL_NAMES = re.compile(
    r"model_index\.json|modules\.json|MLmodel|saved_model\.pb|checkpoint-\d+|model\.(json|txt)"
    r"|.*model.*\.bin|.*\.(joblib|pkl|pickle|pt|pth)\.\w{1,4}"
)


@dataclass(frozen=True)
class Report:
    """A report that can go into the model's passport."""

    path: Path
    evidence: Evidence
    # Whether digests tie it to these weights.
    bound: bool


@dataclass
class Survey:
    """A model, the reports that were found for it, and what the search passed over."""

    model: Path
    name: str
    inventory: Inventory
    reports: list[Report] = field(default_factory=list)
    # Reports that cannot go into this passport, and why.
    left_out: dict[Path, str] = field(default_factory=dict)
    # The kinds of the reports that are left out only because they hold a secret.
    held_back: set[str] = field(default_factory=set)
    not_reports: list[Path] = field(default_factory=list)
    other_models: list[Path] = field(default_factory=list)
    limits_met: list[str] = field(default_factory=list)
    # The file that suggests that a reward trained the model.
    reward_sign: str | None = None
    # The source of an unaltered download from the Hub, and what else it goes by.
    upstream: str | None = None
    aliases: list[str] = field(default_factory=list)
    # What the policy would have to admit, here and in the components.
    accept_upstream: list[str] = field(default_factory=list)
    accept_hosted: list[str] = field(default_factory=list)

    @property
    def declares_training(self) -> bool:
        """Whether the signer has to say if a reward trained it."""
        has_weights = bool(self.inventory.weights) or not self.inventory.manifest.is_system
        return has_weights and self.upstream is None

    @property
    def reward_trained(self) -> bool:
        """Whether evidence on a reward will be required of it."""
        return self.declares_training and self.reward_sign is not None

    def of_kind(self, kind: str) -> list[Report]:
        """The reports of one kind of evidence."""
        return [report for report in self.reports if report.evidence.record.kind == kind]


def is_model(path: Path) -> bool:
    """Whether this is a file, a model from the Hub, or a folder with weights at its top."""
    with suppress(OSError):
        is_snapshot = path.absolute().parent.name == "snapshots" and own_name(path) != path.name
        if is_snapshot or (path / ".cache/huggingface/download").is_dir():
            return True
        # An export keeps its weights in a folder that is named after their format.
        exports = (entry for entry in path.glob("*/") if is_format_folder(entry.name.lower()))
        if (path / "config.json").exists() and any(map(is_model, exports)):
            return True
        return path.is_file() or any(
            _MODEL_NAMES.fullmatch(entry.name)
            or (entry.is_file() and role_of(entry.name, type_from_name(entry.name)) == "weights")
            for entry in path.iterdir()
        )
    return False


def survey_model(
    model: Path,
    described: Description,
    given: Sequence[Path],
    jobs: int | None,
    progress: Progress | None,
) -> Survey:
    """Hash a model and read the reports in the places that are `given`, or else near it."""
    hashed, parts = assemble(model, described, (), default_passport(model), jobs, progress)
    survey = Survey(model, own_name(model), Inventory(hashed.manifest))
    _survey_origin(survey, hashed, parts)
    seen, budget, count, runs = set(), BYTES, 0, Runs()
    for path in _candidates(survey, given):
        if SAMPLES_NAME.fullmatch(path.name):  # It is read with the results beside it.
            continue
        try:
            size = path.stat().st_size
            if (count := count + 1) > FILES:
                survey.limits_met.append(f"The search stopped after reading {FILES:,} files.")
                break
            if size > budget:
                over = f"it is past the {BYTES // limits.MIB} MiB that init reads"
                survey.left_out[path] = f"{over}, and may be no report"
                continue
            budget -= size
            if path.is_file() and not _is_report(survey, path, path in given, runs):
                continue
            piece = read_report(path, runs).changed(**_risks_of(path, described))
            piece = with_name_settled(piece, survey.inventory, model)
        except (InputError, OSError) as error:
            survey.left_out[path] = f"it cannot be read: {error}".rstrip(".")
            continue
        if (key := (piece.evidence.entry.record, piece.evidence.entry.run)) not in seen:
            seen.add(key)
            # A threshold has to name a score as it will be signed.
            _add_report(survey, path, with_public_record(piece).evidence)
    # Where a report is there both tied to the weights and as a loose copy, keep the tied one.
    tied = {report.evidence.entry.record for report in survey.reports if report.bound}
    survey.reports = [
        report
        for report in survey.reports
        if report.bound or report.evidence.entry.record not in tied
    ]
    _leave_out_ambiguous_runs(survey, given)
    kinds = (*REWARD_TESTS, "reward-plan")
    on_rewards = (one.path.name for one in survey.reports if one.evidence.record.kind in kinds)
    survey.reward_sign = next(on_rewards, None) or reward_sign(hashed.listing, with_card=True)
    return survey


def _risks_of(path: Path, described: Description) -> dict[str, object]:
    """The risks and the phase that an existing attest.toml gives a report."""
    for offer in described.file.evidence:
        if offer.risks and path.resolve().is_relative_to(
            beside(described.path, offer.path).resolve()
        ):
            return {"risks": offer.risks, "phase": offer.phase}
    return {}


def _survey_origin(survey: Survey, hashed: HashedModel, parts: Sequence[Part]) -> None:
    """Note what others made: the model itself if it is a download, or else some of its parts."""
    if (download := download_of(hashed)) and not download.altered and len(download.commits) == 1:
        card = read_card(hashed.listing.source, hashed.manifest)
        name = (card.name or survey.name).rpartition("/")[2]
        # A download into a folder of one's own does not say whose it is. Its card usually does.
        mentioned = Counter(
            re.findall(rf"(?<![\w.-])[\w-]+/{re.escape(name)}(?![\w.-]*\w)", card.text)
        )
        repository = download.repository or next(iter(mentioned.most_common(1)), (None,))[0]
        survey.upstream = HUB + repository if repository else name
        names = dict.fromkeys(filter(None, (card.name, survey.name, repository)))
        survey.name, *survey.aliases = names
    releases = [case.passport.predicate.release for part in parts for case in part.case.tree()]
    sources = (survey.upstream, *(one.upstream.source for one in releases if one.upstream))
    survey.accept_upstream = list(dict.fromkeys(filter(None, sources)))
    hosted = (*hashed.manifest.hosted, *(model for one in releases for model in one.hosted))
    survey.accept_hosted = list(dict.fromkeys(f"{one.provider}/{one.name}" for one in hosted))


def _is_report(survey: Survey, path: Path, is_named: bool, runs: Runs) -> bool:
    """Whether a file is to be read. The survey notes one that is not."""
    written = runs.wrote(path)
    found = read_file(path, (), "named" if is_named else "written" if written else "found")
    if found.is_plain:
        survey.left_out[path] = "it looks like plain results. Name it with --evidence to take it"
    elif isinstance(found.record, InputError):
        survey.not_reports += [path] * (inside(path, survey.model) is None)
    return not isinstance(found.record, InputError)


def _leave_out_ambiguous_runs(survey: Survey, given: Sequence[Path]) -> None:
    """Take none of several MLflow runs, since nothing says which one made these weights."""
    untied = (report for report in survey.reports if not report.bound)
    runs = [report for report in untied if report.path.is_dir() and report.path not in given]
    if len(runs) > 1:
        why = f"it is one of {len(runs):,} MLflow runs. Name this model's with --evidence"
        survey.left_out |= {run.path: why for run in runs}
        survey.reports = [report for report in survey.reports if report not in runs]


def _add_report(survey: Survey, path: Path, evidence: Evidence) -> None:
    record = evidence.record
    binding = bind(evidence, survey.inventory, [survey.name, *survey.aliases])
    if binding.status == "mismatch":
        survey.left_out[path] = (
            f"it is about other weights. {binding.reasons[0].message.rstrip('.')}"
        )
    elif any(reason.code == MISNAMED.name for reason in binding.reasons):
        survey.left_out[path] = (
            f"it names another model, {record.named_model}. If that is this one, add it to aliases"
        )
    elif secret := find_secret(path):
        survey.left_out[path] = f"it holds a secret in {secret}, and would ship with the weights"
        survey.held_back.add(record.kind)
    else:
        survey.reports.append(Report(path, evidence, binding.status == "digest"))


def _candidates(survey: Survey, given: Sequence[Path]) -> Iterator[Path]:
    """The paths that may be reports, nearest first. Other models and passports are not entered."""
    model = survey.model
    tops = list(given) or [top for top in (model, Path(), model.parent) if _is_private(top)]
    if not (given or _is_private(Path())):
        survey.limits_met.append("This folder is shared, like ~ or /tmp, so it was not searched.")
    queue = deque((top, 0) for top in tops)
    visited, entries, too_deep = set(), 0, []
    while queue:
        path, depth = queue.popleft()
        if (real := os.path.realpath(path)) in visited:
            continue
        visited.add(real)
        if path.name == "mlflow.db":
            survey.left_out[path] = "it is MLflow's database. Add this model's run as runs:/ID"
        elif os.path.isfile(path):
            other = role_of(path.name, "data") == "configuration" or _is_only_a_log(
                path, survey.model
            )
            if not depth or (path.suffix.lower() in _SUFFIXES and not other):
                yield from [path] * (not is_run_file(path))
        elif not os.path.isdir(path) or (depth and _is_foreign(path)):
            continue
        elif is_run(path):
            yield path
        elif depth and is_model(path) and not any(map(is_run_file, path.iterdir())):
            survey.other_models += [path] * (not is_format_folder(path.name.lower()))
        elif depth > DEPTH:
            too_deep.append(str(path))
        else:
            with suppress(OSError):
                names = sorted(
                    name for name in os.listdir(path) if not name.startswith((".", "~$"))
                )
                if entries + len(names) > ENTRIES:
                    survey.limits_met.append(f"{path} is past the {ENTRIES:,} entries searched.")
                    continue
                entries += len(names)
                queue.extend((path / name, depth + 1) for name in names)
    if too_deep:
        survey.limits_met.append(
            f"Over {DEPTH} folders deep, and not searched: {some(too_deep, 3)}."
        )


def _is_private(folder: Path) -> bool:
    """Whether a folder is not one like `/`, `~` or `/tmp`, where a report could be any model's."""
    place = folder.resolve()
    shared = place in (place.parent, Path(os.path.expanduser("~"))) or place.name == "snapshots"
    return place.is_dir() and not shared and not place.stat().st_mode & stat.S_ISVTX


def _is_only_a_log(path: Path, model: Path) -> bool:
    """Whether it is Trainer's log, and not the one place where a checkpoint's evaluation lies."""
    if path.name not in _TRAINING_LOGS:
        return False
    with suppress(InputError):
        if path.parent == model and not (model / "eval_results.json").exists():
            record = find_record(path)
            return not (record and record.figures()) or bool(vars(record).get("problems"))
    return True


def _is_foreign(folder: Path) -> bool:
    """Whether a folder holds installed packages or a passport."""
    return folder.name in _NOT_SEARCHED or any(
        os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", BUNDLE)
    )
