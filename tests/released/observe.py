"""What a release shows to programs, as JSON. It uses nothing but the public surface.

To freeze a release, run this file with that release importable, from outside the checkout:
`python observe.py FOLDER`.
"""

import argparse
import base64
import contextlib
import inspect
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import attest
import attest.instruments
from attest.cli.main import COMMANDS, _parser, main

TESTS = Path(__file__).resolve().parent.parent
VECTORS = TESTS / "vectors" / "v1"
# What differs from one run to the next, and prose, which no program should match.
VARYING = {"signed_at", "approved_at", "nonce", "tool", "public_key", "report_id"}
PROSE = {"message", "remedy", "summary", "note", "notes", "text", "disclaimer"}
# What follows from a new key, the clock or attest's version when a model is scanned and signed.
OF_ONE_SIGNING = {
    *("at", "time", "created", "signer", "passport_digest", "producer_version"),
    *("sha256", "canonical_sha256", "waiver_id"),
}


def run(*args):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        code = main([str(arg) for arg in args])
    return code, out.getvalue()


def without(value, keys):
    if isinstance(value, dict):
        return {k: type(v).__name__ if k in keys else without(v, keys) for k, v in value.items()}
    return [without(inner, keys) for inner in value] if isinstance(value, list) else value


def as_json(*args):
    code, out = run(*args, "--json")
    return {"exit": code, "json": without(json.loads(out), VARYING | PROSE)}


def shape(value):
    """Keys and types alone, for output whose values follow from a new key or the clock."""
    if isinstance(value, dict):
        return {key: shape(inner) for key, inner in value.items()}
    return [shape(inner) for inner in value] if isinstance(value, list) else type(value).__name__


def flags():
    def of(parser):
        found = {}
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                found |= {name: of(inner) for name, inner in action.choices.items()}
            elif action.dest != "help":
                name = action.option_strings[0] if action.option_strings else action.metavar
                found[name] = {"takes_value": action.nargs != 0, "required": action.required}
        return found

    return {name: of(_parser(name))[name] for name in COMMANDS}


def parameters(function):
    found = {}
    for place, (name, one) in enumerate(inspect.signature(function).parameters.items()):
        plain = isinstance(one.default, str | int | float | None) or one.default == ()
        found[name] = {
            "place": None if one.kind == one.KEYWORD_ONLY else place,
            "required": one.default is one.empty and one.kind != one.VAR_KEYWORD,
            "default": repr(one.default) if plain else None,
        }
    return found


def signatures():
    def of(value):
        if not inspect.isclass(value):  # A function, or a type alias.
            return {"parameters": parameters(value)} if inspect.isfunction(value) else {}
        own = [base for base in value.__mro__ if base.__module__.startswith("attest")]
        names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
        members = {
            name: {"parameters": parameters(member)} if inspect.isfunction(member) else {}
            for name in sorted(names)
            if name in ("__init__", "__call__", "__enter__") or not name.startswith("_")
            for member in [getattr(value, name, None)]
        }
        return {"members": members, "bases": {b.__name__: True for b in own if b in public}}

    modules = (attest, attest.instruments)
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    public = list(found.values())
    return {name: of(value) for name, value in found.items()}


def records():
    """The digest of each real report's record. Waivers name it."""
    found = {}
    for entry in json.loads((TESTS / "corpus" / "INDEX.json").read_text())["files"]:
        if entry["origin"] == "generated":
            items = json.loads(run("check", TESTS / "corpus" / entry["file"], "--json")[1])
            for item in items["evidence"]:
                found[entry["file"]] = item["canonical_sha256"]
    return found


def outputs():
    """What each command prints about the frozen passports."""
    found = {}
    for name, case in json.loads((VECTORS / "index.json").read_text()).items():
        with contextlib.chdir(VECTORS / name):
            found[f"verify {name}"] = as_json("verify", *case["arguments"])
    with contextlib.chdir(VECTORS / "every-kind"), tempfile.TemporaryDirectory() as scratch:
        found["diff"] = as_json("diff", "../minimal/model", "../spurious-reward/model")
        found["show"] = as_json("show", "../spurious-reward/model")
        found["check"] = as_json("check", TESTS / "corpus" / "fickling")
        found["usage"] = as_json("verify", "--no-such-flag")
        trust = ["--key", "release.pub", "--policy", "policy.toml", "--at", "2027-01-15"]
        for name in ("report.json", "report.cdx.json"):
            run("report", "model", *trust, "--out", Path(scratch, name))
        report = json.loads(Path(scratch, "report.json").read_text())
        found["report policy"] = report.pop("policy")
        found["report"] = shape(report | {"verification": {}, "notices": report["notices"][:1]})
        found["report as CycloneDX"] = dict.fromkeys(
            json.loads(Path(scratch, "report.cdx.json").read_text()), True
        )
    return found


def corpus():
    """What `check` prints about each real report."""
    with contextlib.chdir(TESTS / "corpus"):
        return {
            entry["file"]: as_json("check", entry["file"], "--policy", "policy.toml")
            for entry in json.loads(Path("INDEX.json").read_text())["files"]
            if entry["origin"] == "generated"
        }


def zoo():
    """What is signed about each real library's model, and what `verify` then prints."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run("keygen", "--out", "release")
        for entry in json.loads((TESTS / "zoo" / "INDEX.json").read_text())["models"]:
            model = TESTS / "zoo" / entry["folder"]
            flags = ["--scan", "--no-reward-training", "--out", "passport", "--force"]
            run("sign", model, "--key", "release.key", *flags)
            signed = statement("passport/passport.sigstore.json")["predicate"]
            record = Path("passport/records", signed["evidence"][0]["record"]).read_text()
            printed = as_json("verify", model, "--key", "release.pub", "--passport", "passport")
            printed = json.loads(json.dumps(printed).replace(signed["evidence"][0]["record"], ""))
            found[entry["folder"]] = {
                "attachments": signed["attachments"],
                "scan": without(json.loads(record), OF_ONE_SIGNING),
                "verify": without(printed, OF_ONE_SIGNING),
            }
    return found


def passports():
    """What `verify`, `show` and `report` say about the passports that 7ec5300 signed."""
    found, folder = {}, TESTS / "vectors" / "v1-7ec5300"
    for name, case in json.loads((folder / "index.json").read_text()).items():
        arguments = case["arguments"]
        with contextlib.chdir(folder / name), tempfile.TemporaryDirectory() as scratch:
            found[f"verify {name}"] = as_json("verify", *arguments)
            if "--sealed-by" not in arguments:
                found[f"show {name}"] = as_json("show", "model")
                run("report", *arguments, "--out", out := Path(scratch, "report.json"))
                found[f"report {name}"] = grades(json.loads(out.read_text()))
    return found


def grades(report):
    """The codes in a JSON report."""
    act = report["ai_act"]
    return {
        "notices": [notice["code"] for notice in report["notices"]],
        "shortfalls": {line["code"]: line["evidence"] for line in act["shortfalls"]},
        "tied": without(act["tied"], PROSE),
        "provisions": {
            provision["id"]: {
                "grade": provision["grade"],
                "qualifiers": provision["qualifiers"],
                "parts": [[part["grade"], part["links"]] for part in provision["parts"]],
            }
            for article in act["articles"]
            for provision in article["provisions"]
        },
    }


def statement(bundle):
    payload = json.loads(Path(bundle).read_text())["dsseEnvelope"]["payload"]
    return without(json.loads(base64.b64decode(payload)), VARYING)


def write_release():
    """Sign, endorse and approve in the working folder, using every field that version 1 has."""
    shutil.copytree(VECTORS / "every-kind" / "model", "model")
    originals = Path(shutil.move("model/passport", "earlier"), "evidence")
    Path("reports").mkdir()
    for path in sorted(originals.iterdir()):
        if path.read_bytes().startswith(b"{"):
            shutil.copy(path, f"reports/{path.name[:8]}.json")
    shutil.copytree(TESTS / "released" / "inputs", ".", dirs_exist_ok=True)
    run("keygen", "--out", "release")
    key = ["--key", "release.key"]
    signed = run("sign", "model", *key, "--release", "attest.toml", "--parent", "earlier", "--json")
    endorsed = [
        run("endorse", "model", *key, *flags, "--json")
        for flags in (
            ["--evidence", "later.json", "--provision", "55(1)(a)"],
            ["--sign-off", "A. Person", "--role", "Risk", "--scope", "All"],
            ["--waive", "dependency-finding", "--justification", "No", "--expires", "2100-01-01"],
        )
    ]
    approved = run("plan", "approve", "plan.toml", *key, "--out", "approved.json", "--json")
    printed = {"sign": signed, "plan approve": approved}
    printed |= {f"endorse {number}": one for number, one in enumerate(endorsed)}
    assert not any(code for code, _ in printed.values()), printed
    return {name: json.loads(out) for name, (_, out) in printed.items()}


def written():
    """The statements that get signed, and what the commands that sign them print."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        printed = write_release()
        signed = {"passport": statement("model/passport/passport.sigstore.json")}
        signed["plan"] = statement("approved.json")
        for name, result in printed.items():
            if name.startswith("endorse"):
                bundle = Path(result["path"], "passport.sigstore.json")
                signed[name] = statement(bundle)["predicate"]
        trust = ["--key", "release.pub", "--receipt-key", "release.key"]
        run("verify", "model", *trust, "--receipt", "receipt.json")
        printed["receipt"] = statement("receipt.json")
    return {"statements": signed, "printed": shape(printed)}


def fields():
    """For each published schema, the path of every key that it describes."""

    def paths(node, prefix, above=()):
        if "$ref" in node:
            if node["$ref"] in above:  # A system's components have components.
                return
            above = (*above, node["$ref"])
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for key, inner in node.get("properties", {}).items():
            yield prefix + key
            yield from paths(inner, f"{prefix}{key}.", above)
        within = [node.get("items"), node.get("additionalProperties"), *node.get("anyOf", ())]
        for inner in (*within, *node.get("patternProperties", {}).values()):
            if isinstance(inner, dict):
                yield from paths(inner, prefix, above)

    found = {}
    for path in sorted(Path(attest.__file__).parents[1].glob("schemas/*.schema.json")):
        schema = json.loads(path.read_text())
        found[path.name.removesuffix(".schema.json")] = dict.fromkeys(paths(schema, ""), 1)
    return found


def codes():
    """Each reason code, with the section that gives its exit code."""
    found = {}
    for line in (
        (Path(attest.__file__).parents[1] / "docs/reference/reason-codes.md")
        .read_text()
        .split("\n")
    ):
        if line.startswith("## "):
            section = line.removeprefix("## ")
        elif line.startswith("| `"):
            found[line.split("`")[1]] = section
    return found


PARTS = (flags, signatures, records, outputs, corpus, zoo, passports, written, fields, codes)

if __name__ == "__main__":
    for part in PARTS:
        rows = ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in part().items())
        Path(sys.argv[1], f"{part.__name__}.json").write_text(f"{{\n{rows}\n}}\n")
