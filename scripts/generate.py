"""Write the files that are derived from the code: schemas/ and five pages of docs/reference/.

Run it as `make generate`. A test fails when they have drifted.
"""

import argparse
import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AwareDatetime, BaseModel, TypeAdapter, create_model
from pydantic.fields import FieldInfo

import attest.instruments
from attest.cli import main
from attest.core.common.codes import CODES, Code, Effect, InReport
from attest.core.decision import results
from attest.core.evidence.kinds.reward_plan.plan import Approved, Plan, PlanStatement
from attest.core.evidence.policy import ComponentPolicy, policy_type
from attest.core.evidence.record import Record, record_type
from attest.core.evidence.registry import KINDS
from attest.core.formats.endorsement import EndorsementStatement
from attest.core.formats.manifest import FileTable, HashStates
from attest.core.formats.release_file import ReleaseFile
from attest.core.formats.run import Run
from attest.core.formats.statement import PassportStatement
from attest.fleet.difference import Difference
from attest.fleet.results import Status
from attest.operations.log_show import ShownLog
from attest.operations.publish import Published
from attest.operations.sample import Sampled
from attest.operations.threads import Threads
from attest.passports.receipts import ShownReceipt
from attest.reporting.content import AuditReport

ROOT = Path(__file__).resolve().parent.parent

INPUTS: dict[str, type[BaseModel]] = {
    "policy": policy_type(),
    "release": ReleaseFile,
    "passport-statement": PassportStatement,
    "endorsement-statement": EndorsementStatement,
    "plan": Plan,
    "plan-statement": PlanStatement,
    "attachment-files": FileTable,
    "attachment-hash-states": HashStates,
    "attachment-run": Run,
}
OUTPUTS: dict[str, type[BaseModel]] = {
    "check": results.Check,
    "verify": results.Verification,
    "sign": results.Signed,
    "show": results.Shown,
    "endorse": results.Endorsed,
    "sample": Sampled,
    "diff": Difference,
    "status": Status,
    "publish": Published,
    "log-show": ShownLog,
    "threads": Threads,
    "show-receipt": ShownReceipt,
    "plan-approve": Approved,
}

# A code that only the audit report raises is listed by `in_report`, and any other by its effect.
SECTIONS: dict[Effect | InReport, tuple[str, str]] = {
    "fail": ("Evidence fails", "It was measured, and is outside the policy. Exit 1."),
    "inconclusive": (
        "Evidence is inconclusive",
        "It did not run, ran in part or could not have failed. Exit 1.",
    ),
    "deny": ("Denied", "The passport or plan as a whole falls short. Exit 1."),
    "invalid": ("Not authentic", "Exit 3, at every stage. None of these can be waived."),
    "error": ("Could not run", "Exit 2."),
    "warning": (
        "Warnings",
        "These change no verdict. Evidence with one marked ‡ meets no requirement of the policy.",
    ),
    "note": (
        "Notes",
        "Things to know that change no decision. In JSON, `notes` holds the texts and `note_codes` "
        "their codes, in the same order.",
    ),
    "notice": (
        "Notices of a report",
        "The lines under the decision on page one of the [audit report](../auditing.md), and "
        "`notices` in its JSON. A notice may also have the code of a note or of a caveat.",
    ),
    "caveat": (
        "Caveats of a report",
        "Why evidence is [too weak to rely on](reports.md#weak-evidence). They change no decision. "
        "In the JSON report, these are the codes of `ai_act.shortfalls` and of a link's `caveats`.",
    ),
    "qualifier": (
        "Qualifiers of a report",
        "What must be said with a provision's [grade](reports.md#grades). In the JSON report, a "
        "provision's `qualifiers` hold the words, and not the codes.",
    ),
}


def schemas() -> dict[str, str]:
    """The text of each JSON Schema, by its path."""
    records = {kind: model for kind in KINDS if (model := record_type(kind))}
    found = {}
    for name, model in {**INPUTS, **records}.items():
        schema = model.model_json_schema()
        if issubclass(model, Record):
            schema["required"] = ["kind", "version", *schema.get("required", [])]
        found[name] = schema
    for name, model in OUTPUTS.items():
        either: TypeAdapter[object] = TypeAdapter(model | results.Failure)
        found[f"{name}-output"] = either.json_schema(mode="serialization")
    report = create_model(
        "AuditReport", __base__=AuditReport, __doc__=AuditReport.__doc__, policy=policy_type()
    )
    found["report"] = report.model_json_schema(mode="serialization")
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"schemas/{name}.schema.json": json.dumps(header | schema, indent=2) + "\n"
        for name, schema in found.items()
    }


def _module(path: Path) -> ModuleType:
    return import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


def _fill_catalogue() -> None:
    """Import every module that declares a code."""
    for path in sorted((ROOT / "attest").rglob("*.py")):
        calls = [
            node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)
        ]
        if any(getattr(call.func, "id", "") == "Code" for call in calls):
            _module(path)


def _cells(code: Code, section: Effect | InReport) -> dict[str, str]:
    mark = " ‡" if code.voids else "" if code.waivable else " †"
    cells = {"Code": f"`{code.name}`{mark}", "Meaning": code.meaning}
    if section == "qualifier":
        cells["Words"] = code.brief
    elif code.effect != "note":
        cells["Remedy"] = code.remedy
    return cells


def _table(entries: list[dict[str, str]]) -> str:
    rows = [entries[0].keys(), ["---"] * len(entries[0]), *map(dict.values, entries)]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in rows)


def _code(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def reason_codes() -> Iterator[str]:
    """The catalogue of codes."""
    _fill_catalogue()
    yield "# Reason codes"
    yield (
        "Every reason carries one of these codes. Codes are stable; messages are not.\n"
        "A code marked † can never be [waived](../deploying.md#waivers)."
    )
    for section, (title, lead) in SECTIONS.items():
        entries = [
            _cells(code, section)
            for _, code in sorted(CODES.items())
            if section == (code.in_report if code.in_report in SECTIONS else code.effect)
        ]
        yield from (f"## {title}", lead, _table(entries))


def _flag(action: argparse.Action) -> dict[str, str]:
    choices = action.choices and "{" + ",".join(map(str, action.choices)) + "}"
    value = "" if action.nargs == 0 else action.metavar or choices or action.dest.upper()
    return {
        "Argument": _code(f"{name} {value}".strip() for name in action.option_strings or [""]),
        "Meaning": (action.help or "") % vars(action),
    }


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    chooser = (one for one in parser._actions if isinstance(one, argparse._SubParsersAction))
    return {name: inner for one in chooser for name, inner in one.choices.items()}


def _arguments(parser: argparse.ArgumentParser) -> Iterator[str]:
    hidden = argparse._HelpAction | argparse._SubParsersAction
    actions = [
        action
        for group in parser._action_groups
        for action in group._group_actions
        if not isinstance(action, hidden) and action.help != argparse.SUPPRESS
    ]
    if actions:
        yield _table([_flag(action) for action in actions])
    for inner in _subcommands(parser).values():
        yield f"### {inner.prog}"
        yield from _arguments(inner)


def commands() -> Iterator[str]:
    """Every command with its arguments and examples, as `--help` has them."""
    yield "# Commands"
    yield (
        "`attest COMMAND --help` prints the same text. [Services](services.md#running-attest) has\n"
        "the exit codes and the environment variables."
    )
    parsers = {name: _subcommands(main._parser(name))[name] for name in main.COMMANDS}
    for job, summaries in main.JOBS.items():
        links = (
            {job.capitalize(): f"[`{name}`](#attest-{name})", "What it does": summary}
            for name, summary in summaries.items()
        )
        yield _table(list(links))
    for name, parser in parsers.items():
        yield f"## attest {name}"
        yield f"```sh\n{textwrap.dedent(main._examples(name))}\n```"
        yield from _arguments(parser)


def _documented(source: str, indent: str = "") -> dict[str, str]:
    """The `#:` comment above each name that is assigned in this source."""
    found = re.findall(rf"((?:^{indent}#: .*\n)+){indent}(\w+)", source, re.MULTILINE)
    return {name: " ".join(re.findall("#: (.*)", comment)) for comment, name in found}


def _meaning(model: type[BaseModel], name: str) -> str:
    for base in model.__mro__:
        declares = base.__module__.startswith("attest.") and name in inspect.get_annotations(base)
        if declares and (meaning := _documented(inspect.getsource(base), " " * 4).get(name)):
            return meaning
    return ""


_TYPES = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    str: "text",
    date: "date",
    AwareDatetime: "date or time",
}


def _parts(annotation: Any) -> list[Any]:
    """The types that an annotation is made of."""
    parts = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return [part for part in parts if part not in (type(None), ...)]


def _type(annotation: Any) -> str:
    origin, parts = get_origin(annotation), _parts(annotation)
    if origin is Literal:
        return _code(parts) if len(parts) <= 8 else "text"
    if origin is dict:
        return f"table: {_type(parts[1])}"
    if origin is tuple:
        return f"list: {_type(parts[0])}"
    if parts:
        return ", or ".join(dict.fromkeys(map(_type, parts)))
    return _TYPES.get(annotation, "text")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, (), {}) else f"`{json.dumps(field.default)}`"


def _inner(annotation: Any) -> type[BaseModel] | None:
    """The model of a key that holds a table, or several."""
    if get_origin(annotation) is None:
        is_model = inspect.isclass(annotation) and issubclass(annotation, BaseModel)
        return annotation if is_model else None
    return next(filter(None, map(_inner, _parts(annotation))), None)


def _keys(model: type[BaseModel], above: str, seen: dict[type, str]) -> Iterator[str]:
    """A model's own keys, and then its tables. One that extends an earlier table says so."""
    fields = {field.alias or name: (name, field) for name, field in model.model_fields.items()}
    if issubclass(model, ComponentPolicy):
        yield (
            "It asks more or less of one [component](models.md#systems). It takes each kind's "
            "table, and the keys at the top of the policy but for `baseline`."
        )
        fields = {"optional": fields["optional"]}
    elif base := next((base for base in seen if issubclass(model, base)), None):
        yield f"It takes the keys of `{seen[base]}`, and these."
        fields = {key: value for key, value in fields.items() if key not in base.model_fields}
    rows = [
        {
            "Key": f"`{key}`",
            "Type": _type(field.annotation),
            "Default": _default(field),
            "Meaning": _meaning(model, name),
        }
        for key, (name, field) in fields.items()
        if not _inner(field.annotation)
    ]
    yield _table(sorted(rows, key=lambda row: row["Default"] != "required"))
    for key, (_, field) in fields.items():
        if inner := _inner(field.annotation):
            form = {tuple: "[[{}]]", dict: "[{}.NAME]"}.get(get_origin(field.annotation), "[{}]")
            yield f"### `{form.format(above + key)}`"
            yield from _keys(inner, f"{above}{key}.", seen)
            seen[inner] = form.format(above + key)


def settings() -> Iterator[str]:
    """Every key of the two files that people write."""
    yield "# Settings"
    yield (
        "attest reads two files of settings. In both, an unknown key is an error, and paths are\n"
        "relative to the file. `attest init` writes a first version of each."
    )
    yield "## policy.toml"
    yield (
        "Whoever deploys a model [writes the policy](../deploying.md#write-a-policy). The first\n"
        "keys go at the top of the file, before any table. A *kind* is one of those in\n"
        "[Evidence](evidence.md#kinds-of-evidence)."
    )
    yield from _keys(policy_type(), "", {})
    yield "## attest.toml"
    yield (
        "Whoever signs a model [describes the release](../releasing.md#describe-the-release)\n"
        "here. [The AI Act](reports.md#the-ai-act) lists the provisions and the points."
    )
    yield from _keys(ReleaseFile, "", {})


class _Elided:
    def __repr__(self) -> str:
        return "..."


def _call(name: str, value: Any) -> str:
    """A signature without its annotations, and without the defaults that are not plain values."""
    plain = (type, type(None), bool, int, float, str)
    shown = [
        one.replace(
            annotation=one.empty,
            default=one.default if one.default == () or type(one.default) in plain else _Elided(),
        )
        for one in inspect.signature(value).parameters.values()
        if one.name != "self" and not one.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(shown)}"


def _members(value: type) -> Iterator[str]:
    own = (base for base in value.__mro__ if base.__module__.startswith("attest."))
    members: Mapping[str, Any] = {name: one for base in own for name, one in vars(base).items()}
    for name, member in members.items():
        is_property = isinstance(member, property)
        if not name.startswith("_") and (is_property or inspect.isfunction(member)):
            doc = inspect.getdoc(getattr(value, name)) or ""
            yield f"- `{name if is_property else _call(name, member)}`: {' '.join(doc.split())}"


def _public(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        yield "A type, for annotations."
        return
    base = value if inspect.isclass(value) else object
    is_made = not issubclass(base, BaseModel | Enum | Exception) and not name.endswith("Report")
    if is_made and not getattr(value, "_is_protocol", False):
        yield f"`{_call(name, value)}`"
    yield str(inspect.getdoc(value))
    if issubclass(base, BaseModel):
        yield f"Its fields are {_code(base.model_fields)}."
    elif issubclass(base, Enum):
        yield f"Its members are {_code(base.__members__)}."
    elif members := "\n".join(_members(base)):
        yield members


def python() -> Iterator[str]:
    """Every public name, with its signature and its docstring."""
    yield "# Python"
    yield (
        "These are all the public names. Import them from `attest` or `attest.instruments`, since\n"
        "any other module may move. A function takes its [command's](commands.md) flags as\n"
        "keywords, with `_` for `-`. Where a flag repeats, give one value or a list. Results are\n"
        "frozen Pydantic models, and [`schemas/`](../../schemas) describes their fields."
    )
    for module in (attest, attest.instruments):
        yield f"## {module.__name__}"
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            yield from _public(name, getattr(module, name))


def _amount(name: str, value: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value % size == 0:
            return f"{value // size:,} {unit}"
    return f"{value:,}" + " bytes" * name.endswith("BYTES")


def limits() -> Iterator[str]:
    """Every constant that has a `#:` comment."""
    yield "# Limits"
    yield (
        "Past a limit, attest stops with exit 2 and the code `limit-exceeded`, and names the\n"
        "file. A scan instead counts the file as not read, which makes it inconclusive. Weights\n"
        "and training data are streamed, and may have any size."
    )
    central = ROOT / "attest/core/common/limits.py"
    rows = []
    for path in [central, *sorted({*(ROOT / "attest").rglob("*.py")} - {central})]:
        for name, meaning in _documented(path.read_text()).items():
            value = getattr(_module(path), name)
            rows.append({"Input": meaning.removesuffix("."), "Limit": _amount(name, value)})
    yield _table(rows)


PAGES = {
    "commands": commands,
    "settings": settings,
    "python": python,
    "reason-codes": reason_codes,
    "limits": limits,
}


def generated() -> dict[str, str]:
    """The text of every derived file, by its path."""
    notice = "<!-- `make generate` writes this page from the code. -->"
    return schemas() | {
        f"docs/reference/{name}.md": "\n\n".join([notice, *page()]) + "\n"
        for name, page in PAGES.items()
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
