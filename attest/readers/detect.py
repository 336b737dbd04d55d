"""Finding the reader for a file. A shape that no reader knows is refused, never guessed.

Other packages add readers in the entry point group `attest.readers`. Such a plugin has
`claims(source) -> bool` and `read(source) -> dict`. The dict follows one of the published schemas,
so a plugin imports nothing from attest and can state no verdict.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal, cast

from pydantic import ValidationError

from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some
from attest.core.common.validation import explain, validate
from attest.core.evidence.record import Record, record_type
from attest.core.formats.release import Offer
from attest.core.formats.rows import Rows
from attest.readers.report_file import UNKNOWN_FORMAT, ReportFile, unknown_format
from attest.readers.workbook import is_workbook

# Modules with `claims(source) -> bool` and `read(source) -> Record`.
# In the order in which they are asked. Readers that stream come before any that load the file.
BUILT_IN = (
    "garak",
    "picklescan",
    "junit",
    "cyclonedx_xml",
    "mlflow",
    "hub_results",
    "seeking_csv",
    "ablation_csv",
    "scores_csv",
    "predictions",
    "inspect_ai",
    "provenir",
    "native",
    "modelscan",
    "modelaudit",
    "fickling",
    "sarif",
    "cyclonedx",
    "spdx",
    "pip_audit",
    "trivy",
    "grype",
    "osv_scanner",
    "spdx3",
    "lighteval",
    "mteb",
    "swe_bench",
    "deepeval",
    "promptfoo",
    "lm_eval",
    "every_eval_ever",
    "helm",
    "trainer",
)

# Output of the tools that we read, in forms that we do not: a mark, what it is, and the fix.
_OTHER_FORMS = (
    ("SPDXVersion:", "SPDX as tags and values", "Write it as SPDX JSON."),
    ("Fix Versions", "pip-audit's table", "Run `pip-audit -f json -o FILE`."),
    ("No known vulnerabilities found", "pip-audit's message", "Run `pip-audit -f json -o FILE`."),
    ("Report Summary", "Trivy's table", "Run Trivy with `--format json --output FILE`."),
    ("|Filter|", "lm-eval's table", "Pass the results_*.json that --output_path writes."),
    ('"filtered_resps"', "lm-eval's sample log", "Pass the results_*.json beside it."),
    ('"patch_successfully_applied"', "SWE-bench's log of one instance", "Pass MODEL.RUN_ID.json."),
    ('"train_trial_index"', "HELM's log of each instance", "Pass the stats.json beside it."),
    ('"similarity_fn_name"', "a model's description", "Of MTEB's files, pass TASK.json."),
)
# How the log lines of Grype and others begin, and JSON never does: [0000], [INFO], [2027-…].
_LOG_LINE = re.compile(r"\s*\[(?:\d{4}[]\-/]|\d\d:|[A-Za-z]+\s*\])")
_TABLE = re.compile(r"[^\n,;\t]*([,;\t]).*\n[^\n]*?\1")
_LATE_JSON = re.compile(r'^(?:\[\s*)?\{\s*"', re.MULTILINE)
_DOCUMENTS = (
    ".txt", ".md", ".markdown", ".rst", ".html", ".htm", ".pdf", ".rtf", ".doc", ".docx", ".odt",
    ".pptx", ".odp",
)  # fmt: skip
_SAY_SO = "If it holds results under names of your own, end the file's name with `_results`."
_PROSE = (".md", ".markdown", ".rst", ".html", ".htm", ".pdf", ".rtf")
_MOST_OTHER_COLUMNS = 3

PLUGIN_GROUP = "attest.readers"


PLAIN_RESULTS = Code(
    "plain-results-not-named",
    "note",
    "A file in a folder looks like plain results, which are read only when the file is named.",
)

# How a file came to be read: the user named it, a command under `attest run` wrote it, or it was
# found in a folder. Plain results that were only found could be any model's, and are not read.
Origin = Literal["named", "written", "found"]


@dataclass(frozen=True)
class Reading:
    """What a file gave: a record, or the error for a file that is no report."""

    record: Record | InputError
    rows: Rows | None = None
    notes: Sequence[Reason] = ()
    recomputed: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it was passed over, though it looks like plain results."""
        return any(note.code == PLAIN_RESULTS.name for note in self.notes)


def read_file(
    path: Path, aliases: Sequence[str], origin: Origin, offer: Offer | None = None
) -> Reading:
    """Read a file with the reader that claims it. A broken report raises."""
    source = ReportFile(path, aliases=aliases, offer=offer)
    try:
        found = _read_or_refusal(source, origin)
    except ValidationError as error:
        raise explain(error, source.name) from None
    if found is None:
        cause = f"{source.name} looks like plain results, which are not read from a folder."
        fix = "Name the file itself."
        return Reading(unknown_format(cause, fix), notes=[PLAIN_RESULTS(f"{cause} {fix}")])
    if isinstance(found, InputError):
        return Reading(found)
    if found.kind == "retest":
        raise InputError(
            f"{source.name} is the record of a retest, which attest only makes from the items.",
            "Give your results with `attest endorse --evidence ROWS --retests DIGEST`.",
        )
    return Reading(
        found, source.tally.counts(), source.tally.notes(source.name), source.tally.recomputed
    )


def read_record(path: Path, aliases: Sequence[str] = ()) -> Record:
    """The record of a report that the user named. A file that no reader claims is an error."""
    found = read_file(path, aliases, "named").record
    if isinstance(found, InputError):
        raise found
    return found


def find_record(path: Path, aliases: Sequence[str] = (), origin: Origin = "found") -> Record | None:
    """The record of a report, or None for another file, such as a log. A broken report raises."""
    found = read_file(path, aliases, origin).record
    return None if isinstance(found, InputError) else found


def is_report(path: Path, aliases: Sequence[str] = ()) -> bool:
    """Whether a file would give a record as evidence. Prose that quotes a report is none."""
    try:
        source = ReportFile(path, aliases=aliases)
        if path.suffix.lower() in _PROSE and not source.looks_like_json:
            return False
        found = _read_or_refusal(source, "found") or _read_plain(source, "named")
    except (InputError, ValidationError):
        return False
    if not isinstance(found, Record):
        return False
    if found.producer not in ("csv", "plain-results"):
        return True
    # A risk register may have a score among many columns, and a data sheet one among many rows.
    tally = source.tally
    return len(tally.unread) <= _MOST_OTHER_COLUMNS and 2 * tally.aside.total() <= tally.rows


def _read_or_refusal(source: ReportFile, origin: Origin) -> Record | InputError | None:
    """The record, or the error for a file that no reader claims. None is for plain results."""
    if not source.head_text.strip() and source.size == len(source.head):
        return InputError(f"{source.name} is empty.", "Run the tool that writes it again.")
    unparsed = None
    # Whoever names a file's columns has said what it is.
    is_declared = origin == "named" and bool(source.offer.columns)
    for module in ("predictions",) if is_declared else BUILT_IN:
        reader = import_module(f"attest.readers.{module}")
        try:
            claimed = is_declared or reader.claims(source)
        except InputError as error:
            unparsed = error  # It is not valid JSON, but a plugin may know its format.
            break
        if claimed:
            return cast(Record, reader.read(source))

    if _LOG_LINE.match(source.head_text):
        unparsed = unknown_format(
            f"{source.name} starts with log lines, not with a report.",
            "Have the tool write the file with its own output option, or remove those lines. "
            "`2>&1` mixes them in.",
        )
    found = _read_with_plugins(source, unparsed) or unparsed or _other_form(source)
    return found or _read_plain(source, origin)


def _read_plain(source: ReportFile, origin: Origin) -> Record | InputError | None:
    """Plain results are asked for last, since no tool's shape vouches for them."""
    plain = import_module("attest.readers.plain")
    try:
        meanings = plain.find_results(source, named=origin == "named")
    except InputError:
        if origin == "found":
            return None
        raise
    if meanings is None:
        return _unknown(source)
    return None if origin == "found" else cast(Record, plain.evaluation_of(meanings, source))


def is_plainly_document(path: Path) -> bool:
    """Whether a file is written for people to read, and is no tool's output."""
    suffix = path.suffix.lower()
    if suffix not in _DOCUMENTS or not path.is_file():
        return False
    source = ReportFile(path)
    if suffix == ".txt" or source.looks_like_json:  # A tool's output keeps the error that it gets.
        return not (source.looks_like_json or _other_form(source) or find_record(path, (), "named"))
    try:
        return find_record(path) is None
    except InputError:
        return True


def _other_form(source: ReportFile) -> InputError | None:
    if source.head_text.startswith("version https://git-lfs.github.com/spec/"):
        return unknown_format(
            f"{source.name} is a Git LFS pointer, not the report itself.", "Run `git lfs pull`."
        )
    if not source.looks_like_json and (late := _LATE_JSON.search(source.head_text)):
        line = source.head_text.count("\n", 0, late.start()) + 1
        return unknown_format(
            f"{source.name} has other text before its JSON, which starts at line {line}.",
            "Have the tool write the file with its own output option, or remove that text.",
        )
    for mark, form, fix in _OTHER_FORMS:
        if mark in source.head_text and source.looks_like_json == mark.startswith('"'):
            return unknown_format(f"{source.name} looks like {form}, an unknown format here.", fix)
    return None


def _unknown(source: ReportFile) -> InputError:
    is_binary_table = is_workbook(source) or source.head.startswith(b"PAR1")
    if is_binary_table or (not source.looks_like_json and _TABLE.match(source.head_text)):
        return unknown_format(
            f"{source.name} is in an unknown format, not a report that attest reads.",
            "Give a table of scores a header, with a column for each metric or with the columns "
            "task, metric and value. Predictions need the columns label and prediction, or "
            f"correct, unless `columns` under [[evidence]] names others. {_SAY_SO}",
        )
    seen, fix = "", UNKNOWN_FORMAT.remedy
    is_tree = source.has_keys() or source.path.suffix.lower() in (".yaml", ".yml")
    if is_tree and not source.stem.lower().endswith("results"):
        fix += f" {_SAY_SO}"
    if source.has_keys():
        seen = f" Its top-level keys: {shorten(some(list(source.documents[0]), 8), 200) or 'none'}."
    return unknown_format(
        f"{source.name} is in an unknown format, not a report that attest reads.{seen}", fix
    )


def _read_with_plugins(source: ReportFile, unparsed: InputError | None) -> Record | None:
    """Ask each plugin. One that fails only with `unparsed`, our own JSON error, is skipped."""
    for point in sorted(
        entry_points(group=PLUGIN_GROUP), key=lambda point: (point.name, point.value)
    ):
        who = f"The reader plugin {point.name!r} ({point.value})"
        try:
            plugin = point.load()
            if not plugin.claims(source):
                continue
            data = plugin.read(source)
        except InputError as error:
            if unparsed is not None and error.reasons == unparsed.reasons:
                continue
            raise
        except (Exception, SystemExit) as error:  # sys.exit(0) in a plugin must not read as a pass.
            raise InputError(
                f"{who} failed on {source.name}: {type(error).__name__}: {shorten(str(error))}.",
                "Check the file, then upgrade or uninstall that plugin.",
            ) from None
        kind = data.get("kind") if isinstance(data, dict) else None
        model = record_type(kind) if isinstance(kind, str) and kind != "document" else None
        if model is None:
            raise InputError(
                f"{who} gave no record of a known kind for {source.name}.",
                "Have it return a dict that follows one of attest's schemas.",
            )
        record = validate(model, {"producer": point.name, **data}, f"{who}, reading {source.name}")
        return record.as_stated()
    return None
