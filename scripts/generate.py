"""Write the files that are derived from the code: schemas/ and docs/reason-codes.md.

Run it as `make generate`. A test fails when they have drifted.
"""

import ast
import json
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, create_model

from attest.core.common.codes import CODES, Code, Effect, InReport
from attest.core.decision import results
from attest.core.evidence.kinds.reward_plan.plan import Approved, Plan, PlanStatement
from attest.core.evidence.policy import policy_type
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
        "The lines under the decision on page one of the [audit report](report.md), and `notices` "
        "in its JSON. A notice may also have the code of a note or of a caveat.",
    ),
    "caveat": (
        "Caveats of a report",
        "Why evidence is [too weak to rely on](ai-act.md#weak-evidence). They change no decision. "
        "In the JSON report, these are the codes of `ai_act.shortfalls` and of a link's `caveats`.",
    ),
    "qualifier": (
        "Qualifiers of a report",
        "What must be said with a provision's [grade](ai-act.md#grades). In the JSON report, a "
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


def _fill_catalogue() -> None:
    """Import every module that declares a code."""
    for path in sorted((ROOT / "attest").rglob("*.py")):
        calls = [
            node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)
        ]
        if any(getattr(call.func, "id", "") == "Code" for call in calls):
            import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


def _cells(code: Code, section: Effect | InReport) -> dict[str, str]:
    mark = " ‡" if code.voids else "" if code.waivable else " †"
    cells = {"Code": f"`{code.name}`{mark}", "Meaning": code.meaning}
    if section == "qualifier":
        cells["Words"] = code.brief
    elif code.effect != "note":
        cells["Remedy"] = code.remedy
    return cells


def reason_codes() -> str:
    """The page that lists the catalogue of codes."""
    _fill_catalogue()
    lines = [
        "# Reason codes",
        "",
        "Every reason carries one of these codes. Codes are stable; messages are not.",
        "A code marked † can never be [waived](trust.md#waivers).",
    ]
    for section, (title, lead) in SECTIONS.items():
        entries = [
            _cells(code, section)
            for _, code in sorted(CODES.items())
            if section == (code.in_report if code.in_report in SECTIONS else code.effect)
        ]
        rows = [entries[0].keys(), ["---"] * len(entries[0]), *map(dict.values, entries)]
        lines += ["", f"## {title}", "", lead, "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines) + "\n"


def generated() -> dict[str, str]:
    """The text of every derived file, by its path."""
    return schemas() | {"docs/reason-codes.md": reason_codes()}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
