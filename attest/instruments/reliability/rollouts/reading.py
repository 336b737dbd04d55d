"""Rollouts as verl and TRL dump them: JSON Lines or Parquet, often one file for each step."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import shorten, some
from attest.disk.parquet import open_parquet
from attest.disk.paths import os_errors
from attest.instruments.reliability.calling import REFERENCE_NAMES
from attest.instruments.reliability.messages import Message, as_text, is_conversation
from attest.readers.report_file import ReportFile

#: Rollouts in one `attest probe --rollouts`
MOST_ROLLOUTS = 5_000_000
_RESPONSES = ("output", "completion", "response")
_PROMPTS = ("input", "prompt")
_REFERENCES = ("gts", *REFERENCE_NAMES)
_STEPS = ("step", "global_step")
# What the trainer worked out. A verifier's own parameter may be called `score` too.
_RESULTS = ("score", "reward", "advantage")
_FORMAT = (
    "Give verl's trainer.rollout_data_dir, the completions folder of TRL's log_completions=True, "
    'or one {"step": 1, "prompt": "", "response": "", "reference": ""} on each line.'
)
_LOG_IT = (
    "Name its column with --reference-column. TRL dumps it only if a reward function calls "
    'log_extra("solution", solution).'
)


class Rollout(NamedTuple):
    """One output of the policy. `columns` holds its prompt and the rest of its row."""

    step: int | None
    response: str
    reference: Any
    columns: dict[str, Any]
    messages: Sequence[Message] = ()


def read_rollouts(paths: Sequence[Path], column: str | None) -> Iterator[Rollout]:
    """Stream the rollouts in files and folders. `column` names an unusual reference column."""
    count = 0
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        numbered = re.fullmatch(r"(?:\D*[_-])?(\d{1,12})", file.stem)
        for number, row in enumerate(_rows(ReportFile(file)), 1):
            count += 1
            limits.check_count("The dump", count, MOST_ROLLOUTS, "rollouts", "Give fewer steps.")
            step = int(numbered[1]) if numbered else None
            yield _rollout(row, f"{file}, rollout {number}", step, column)
    if not count:
        raise InputError(f"There are no rollouts in {some([*map(str, paths)])}.", _FORMAT)


def _files(path: Path) -> list[Path]:
    with os_errors("read", path):
        if not path.is_dir():
            return [path]
        inner = path / "completions"
        found = (inner if inner.is_dir() else path).iterdir()
        return sorted(
            file for file in found if file.suffix in (".jsonl", ".parquet") and file.name[0] != "."
        )


def _rows(source: ReportFile) -> Iterator[Any]:
    if source.head.startswith(b"PAR1"):
        with source.open() as stream, open_parquet(stream, source.name) as file:
            for batch in file.iter_batches(256, use_threads=False):
                yield from (_decoded(row, batch.schema, source.name) for row in batch.to_pylist())
    elif source.head_text.lstrip().startswith("["):
        yield from source.json
    elif source.looks_like_json:
        for number, line in source.lines():
            if line.strip():
                yield parse_json(line, f"Line {number} of {source.name}")
    elif source.head.strip():
        raise InputError(f"{source.name} is not JSON Lines or Parquet.", _FORMAT)


def _rollout(row: Any, place: str, step: Any, column: str | None) -> Rollout:
    if not isinstance(row, dict):
        raise InputError(f"{place}: it is not an object.", _FORMAT)

    def first(names: Sequence[str]) -> Any:
        return next((row[name] for name in names if row.get(name) is not None), None)

    given = _unpacked(first(_RESPONSES))
    response = as_text(given) if is_conversation(given) else given
    # With a column that the dump lacks, the flag only names the verifier's keyword.
    reference = first([column] if column and column in row else _REFERENCES)
    if not isinstance(response, str) or reference is None:
        lacks, fix = ("reference", _LOG_IT) if isinstance(response, str) else ("response", _FORMAT)
        raise InputError(f"{place}: no {lacks} is among its columns, {some([*row], 12)}.", fix)
    step = step if first(_STEPS) is None else first(_STEPS)
    if step is not None and not re.fullmatch(r"\d{1,12}(\.0)?", str(step)):
        raise InputError(f"{place}: its step is {shorten(repr(step), 40)}.", "Give whole numbers.")
    used = {*_RESPONSES, *_PROMPTS, *_STEPS, *_RESULTS, "gts", "reference"}
    columns = {key: value for key, value in row.items() if key not in used}
    columns["prompt"] = _unpacked(first(_PROMPTS)) or ""
    step = None if step is None else int(float(step))
    return Rollout(step, response, reference, columns, given if is_conversation(given) else ())


def _unpacked(value: Any) -> Any:
    """Messages that are each a JSON string, as TRL's are after an export, as objects."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        with suppress(InputError):
            if is_conversation(messages := [parse_json(item, "A message") for item in value]):
                return messages
    return value


def _decoded(value: Any, kind: Any, name: str) -> Any:
    """A Parquet value, with the parts read that TRL stores as JSON since their shapes differ."""
    if isinstance(value, str) and getattr(kind, "extension_name", None) == "arrow.json":
        return parse_json(value, f"A value in {name}")
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_decoded(item, kind.value_type, name) for item in value]
    if isinstance(value, dict):
        return {key: _decoded(item, kind.field(key).type, name) for key, item in value.items()}
    return value
