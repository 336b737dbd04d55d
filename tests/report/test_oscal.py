"""OSCAL assessment results, and the plan, system and catalogue that they carry."""

import base64
import copy
import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from tests.report import releases
from tests.report.releases import run, sign, written
from tests.support import ROOT, Workspace, tool

ENDING = "oscal.json"
# The fields that OSCAL defines as Markdown.
MARKUP = ("title", "description", "remarks", "statement", "prose")


def results_of(ws, policy=None):
    return json.loads(written(ws, ENDING, policy=policy).read_text())


def embedded(document):
    resources = document["assessment-results"]["back-matter"]["resources"]
    files = (resource["base64"] for resource in resources if "base64" in resource)
    return {file["filename"]: json.loads(base64.b64decode(file["value"])) for file in files}


def fields(node):
    """Every name and value at any depth."""
    if isinstance(node, dict):
        for name, value in node.items():
            yield name, value
            yield from fields(value)
    elif isinstance(node, list):
        for value in node:
            yield from fields(value)


def dangling(document):
    """The references that lead nowhere. trestle does not look for these."""
    results, files = document["assessment-results"], embedded(document)
    resources = {f"#{one['uuid']}": one for one in results["back-matter"]["resources"]}
    plan = files[resources[results["import-ap"]["href"]]["base64"]["filename"]]["assessment-plan"]
    system = files[plan["import-ssp"]["href"]]["system-security-plan"]
    catalogue = files[system["import-profile"]["href"]]["catalog"]
    controls = [control for group in catalogue["groups"] for control in group["controls"]]
    parts = [part for control in controls for part in control["parts"]]
    (result,) = results["results"]
    named = (link["href"] for one in resources.values() for link in one.get("rlinks", ()))
    targets = {
        "href": {*resources, *files, *(href for href in named if href.startswith("ni:"))},
        "control-id": {control["id"] for control in controls},
        "target-id": {part["id"] for part in parts if part["name"] == "assessment-objective"},
        "observation-uuid": {one["uuid"] for one in result.get("observations", ())},
        "risk-uuid": {one["uuid"] for one in result.get("risks", ())},
        "subject-uuid": {one["uuid"] for one in system["system-implementation"]["components"]},
    }
    return [
        (name, value)
        for name, value in fields([results, plan, system, catalogue])
        if name.endswith(("href", "-id", "-uuid", "-uuids")) and value not in targets[name]
    ]


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    def bare(ws):
        sign(ws, '[ai_act]\nrole = "provider"\nclassification = ["none"]\n', evidence=[])

    made = {}
    for build in (releases.plain, releases.troubled, releases.hostile, bare):
        ws = Workspace(tmp_path_factory.mktemp(build.__name__))
        made[build.__name__] = results_of(ws, build(ws))
    return made


def validate(folder, documents):
    program = tool(str(ROOT / ".venv-trestle" / "bin" / "trestle"))
    subprocess.run([program, "init", "--local"], cwd=folder, check=True, capture_output=True)
    for number, document in enumerate(documents):
        (model,) = document
        path = folder / f"{model.removesuffix('s')}s" / f"model{number}" / f"{model}.json"
        path.parent.mkdir(parents=True)
        # It looks for the catalogue that a system imports in the top folder.
        for place in (path, folder / path.name):
            place.write_text(json.dumps(document))
    return subprocess.run([program, "validate", "-a"], cwd=folder, capture_output=True, text=True)


def test_trestle_accepts_the_results_and_all_that_they_carry(documents, tmp_path):
    every = [
        one for results in documents.values() for one in (results, *embedded(results).values())
    ]
    done = validate(tmp_path, every)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("VALID: Model") == len(every) == 16


def test_trestle_can_refuse(documents, tmp_path):
    broken = json.loads(json.dumps(documents["troubled"]).replace('"art-15.1_evidence"', '"15(1)"'))
    assert validate(tmp_path, [broken]).returncode != 0


def test_every_reference_resolves_and_no_uuid_is_used_twice(documents):
    for document in documents.values():
        assert dangling(document) == []
        uuids = [value for name, value in fields([document, embedded(document)]) if name == "uuid"]
        assert len(uuids) == len(set(uuids))


def test_the_search_for_dangling_references_can_find_one(documents):
    document = copy.deepcopy(documents["troubled"])
    result = document["assessment-results"]["results"][0]
    result["findings"][0]["target"]["target-id"] = "art-99_evidence"
    del result["observations"]
    assert {name for name, _ in dangling(document)} == {"target-id", "observation-uuid"}


def test_every_release_carries_the_same_catalogue(documents):
    assert len({json.dumps(embedded(one)["catalog.json"]) for one in documents.values()}) == 1


def test_findings_follow_the_grades_and_evidence_has_its_digest(ws):
    policy = releases.troubled(ws)
    report = releases.content(ws, policy=policy)
    results = results_of(ws, policy)["assessment-results"]
    grades = [p["grade"] for article in report["ai_act"]["articles"] for p in article["provisions"]]
    statuses = [finding["target"]["status"] for finding in results["results"][0]["findings"]]
    assert [one["reason"] for one in statuses] == [g for g in grades if g != "not-applicable"]
    assert {one["state"] for one in statuses} == {"not-satisfied"}
    digests = [value[0]["value"] for name, value in fields(results) if name == "hashes"]
    assert digests == [item["sha256"] for item in report["verification"]["evidence"]]
    said = results["metadata"]["remarks"]
    assert report["disclaimer"] in said and "not signed" in said and "own account" in said
    risks = [shown(risk["description"]) for risk in results["results"][0]["risks"]]
    assert risks == [point["text"] for point in report["open_points"]]


def test_satisfied_is_said_of_the_evidence_and_never_of_the_duty(ws):
    key, policy = releases.signer(ws, "risk", "approver")
    sign(ws, releases.BOTH + releases.offer(ws, "We honour opt-outs.", "53(1)(c)"))

    def satisfied():
        (result,) = results_of(ws, policy)["assessment-results"]["results"]
        targets = (finding["target"] for finding in result["findings"])
        return [target for target in targets if target["status"]["state"] == "satisfied"]

    assert satisfied() == []
    releases.review(ws, "We honour opt-outs.", key)
    (target,) = satisfied()
    assert target["target-id"] == "art-53.1.c_evidence"
    assert target["title"].startswith("Evidence on file for")
    assert "never that the duty is met" in target["status"]["remarks"]


def test_what_does_not_apply_gets_no_finding(documents):
    (result,) = documents["bare"]["assessment-results"]["results"]
    (selection,) = result["reviewed-controls"]["control-selections"]
    assert "findings" not in result and len(selection["exclude-controls"]) == 19


def shown(markdown):
    """The text that a reader sees, if the Markdown holds nothing but paragraphs of text."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text"}, markdown
    return "".join(span.content for span in spans)


def test_users_text_is_never_markup(documents):
    document = documents["hostile"]
    texts = [value for name, value in fields([document, embedded(document)]) if name in MARKUP]
    assert any('<script>alert(1)</script><img src="x.png">{{ 6*7 }}' in shown(t) for t in texts)
    assert all(shown(text) and "{{" not in text and "\x1b" not in text for text in texts)


@pytest.mark.parametrize("text", ["- a list", "12. a list", "    code", "---", 'x^2^ "q" ~s~'])
def test_text_that_opens_a_paragraph_stays_text(ws, text):
    sign(ws, f"intended_purpose = {json.dumps(text)}\n", evidence=[])
    system = embedded(results_of(ws))["system-security-plan.json"]["system-security-plan"]
    description = system["system-characteristics"]["description"]
    assert shown(description) == text.strip() and "x^" not in description


def test_only_an_earlier_report_is_replaced_and_by_the_same_bytes(ws):
    ws.sign()
    out = written(ws, ENDING)
    first = out.read_bytes()
    assert written(ws, ENDING).read_bytes() == first
    out.write_bytes(written(ws, "json").read_bytes())
    assert written(ws, ENDING).read_bytes() == first
    out.write_text('{"assessment-results": {"uuid": "of another tool"}}')
    ran, _ = run(ws, ENDING)
    assert ran.code == 2 and "another tool" in out.read_text()
