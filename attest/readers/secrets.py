"""Secrets in a report's settings or in a command, which would ship with the weights.

Only what says how the tool was run is searched. Prompts, replies and findings may quote anything.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from attest.core.common.codes import Code
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import shorten, some
from attest.readers import garak, inspect_ai, mlflow, predictions
from attest.readers.credentials import HIDDEN, find_in, hide, hide_arguments, is_secret
from attest.readers.evidence_files import EvidenceFile
from attest.readers.mlflow_runs import MlflowRun
from attest.readers.redaction import Redactor
from attest.readers.report_file import ReportFile
from attest.readers.xml import closed_elements, local_name, root_name

SECRET = Code(
    "secret-in-report",
    "error",
    "A report's settings hold a token, key or password, and reports ship with the weights."
    " `check` gives this code as a note.",
    "Give the tool its secret in an environment variable, such as HF_TOKEN, and run it again.",
)

_SETTINGS = re.compile(
    r"(?i)config|args|arguments|argv|setting|option|param|invocation|command|header|meta|provider"
    r"|propert|^(?:env|environment|eval|plan|model|models|run|tool|targets?|sources?)$"
)
_CONTENT = re.compile(
    r"(?i)prompt|message|template|instruction|description|^doc_to_|^(?:samples?|events|attachments"
    r"|reductions|tests|vars|inputs?|outputs?|responses?|repl(?:y|ies)|text|content|outcomes"
    r"|findings|issues|checks|details?|snippet|matches|vulnerabilities|vulns|secrets|rules"
    r"|misconfigurations|results|scores|process_docs|process_results|custom_dataset)$"
)
_MOST_FIELDS = 20
_FIRST_ROWS = 1_000


def redact_command(argv: Sequence[str]) -> tuple[str, ...]:
    """The command as it may be recorded: without secrets, home folders and hosts."""
    return tuple(Redactor().command([*hide_arguments(argv, eager=True)]))


def find_secret(path: Path) -> str | None:
    """The name of the first field of a report that holds a secret."""
    return next(_secret_fields(mlflow.run_source(path) or ReportFile(path)), None)


def secrets_of(piece: EvidenceFile) -> list[str]:
    """The fields of a piece's original that hold a secret."""
    if isinstance(piece.original, Path):
        source = ReportFile(piece.original)
    elif piece.origin:
        source = ReportFile(piece.origin, piece.original)
    else:
        return []
    return list(dict.fromkeys(islice(_secret_fields(source), _MOST_FIELDS)))


def refuse_secrets(pieces: Sequence[EvidenceFile]) -> None:
    """Raise if an original would carry a secret into the passport."""
    for piece in pieces:
        if fields := secrets_of(piece):
            fix = SECRET.remedy
            original = piece.original
            if piece.evidence.run:
                fix += " Use `attest run` with a new --out folder: an edited report is not bound."
            elif isinstance(original, Path) and not ReportFile(original).head.startswith(b"PK"):
                fix += f" Or replace the secret with {HIDDEN} wherever the file has it."
            raise InputError(
                f"{piece.origin or piece.original!s} holds a secret in {some(fields)}, "
                "and the file would ship with the weights.",
                fix,
                SECRET,
            )


def _secret_fields(source: ReportFile) -> Iterator[str]:
    fields = (
        _parameters(MlflowRun.of(source))
        if mlflow.is_whole_run(source)
        else (field for found, own in _documents(source) for field in _search(found, (), own))
    )
    return (shorten(hide(field), 120) for field in fields)


def _parameters(run: MlflowRun) -> Iterator[str]:
    for key, value in run.params.items():
        name = mlflow.setting_name(key)
        if is_secret(name, value) or (not _CONTENT.search(name) and any(find_in(value))):
            yield f"the parameter {key}"


def _documents(source: ReportFile) -> Iterator[tuple[object, bool]]:
    """Each JSON document, and whether all of it is settings."""
    # Only a document or a plugin's format can fail to parse: other reports were already read.
    with suppress(InputError):
        if source.head.startswith(b"PK"):
            if inspect_ai.claims(source):
                yield inspect_ai.header(source), False
        elif root_name(source) in ("testsuites", "testsuite"):
            for element, _ in closed_elements(source):
                if local_name(element) == "property":  # Surefire lists every system property.
                    yield {"properties": {element.get("name", ""): element.get("value")}}, True
                element.clear()
        elif garak.claims(source):
            yield from ((row, True) for row in garak.setup_rows(source))
        elif re.match(r"\s*\{.*\}[ \t]*\n\s*\{", source.head_text):
            lines = (line for _, line in source.lines() if line.strip())
            # Settings among predictions would be the same on every row.
            first = islice(lines, _FIRST_ROWS if predictions.claims(source) else None)
            yield from ((parse_json(line, source.name), False) for line in first)
        elif source.looks_like_json:
            yield from ((document, False) for document in source.documents)


def _search(value: object, place: tuple[str, ...], is_settings: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, str | dict | list) and not _CONTENT.search(key):
                yield from _search(inner, (*place, key), is_settings or bool(_SETTINGS.search(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _search(inner, place, is_settings)
        words = [inner for inner in value if isinstance(inner, str)] if is_settings else []
        if list(hide_arguments(words)) != words:
            yield ".".join(place)
    elif isinstance(value, str) and place and (is_settings or len(place) == 1):
        field = ".".join(place)
        if is_secret(place[-1], value):
            yield field
        elif found := next(find_in(value), None):
            yield f"{field} ({found[2]})" if found[2] else field
