import json

import pytest

from attest.core.common.canonical import canonical
from attest.core.common.parsing import parse_json
from tests.support import cli, reward, shared


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_rfc_8785_vectors(name):
    text = shared(f"vectors/jcs/input/{name}.json").read_text(encoding="utf-8")
    assert (
        canonical(parse_json(text, name)) == shared(f"vectors/jcs/output/{name}.json").read_bytes()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_report_saved_another_way_gives_the_same_record(ws, encoding):
    report = reward(reward_name="récompense 報酬")
    text = json.dumps(report, indent="\t", sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    clean, resaved = ws.check(report), ws.check(ws.write("OTHER.JSON", text.encode(encoding)))
    assert resaved["canonical_sha256"] == clean["canonical_sha256"]
    assert resaved["sha256"] != clean["sha256"]


def test_the_same_report_given_twice_is_kept_once(ws):
    again = ws.write("again.json", json.dumps(reward(), indent=4))
    signed = ws.sign("--json", evidence=[reward(), again]).json
    assert len(signed["evidence"]) == 1 and "kept once" in signed["notes"][0]


def test_half_a_surrogate_pair_does_not_stop_a_report(ws):
    assert ws.check(reward(reward_name="cut \ud83d"))["facts"]["reward_name"] == "cut ?"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "empty"),
        (" \n", "empty"),
        (json.dumps(reward())[:-20], "truncated"),
        (json.dumps(reward())[:-1] + ', "reward_name": "other"}', "duplicate key 'reward_name'"),
        (json.dumps(reward()) * 2, "2 JSON documents"),
        ('{"colour": 0.9}', "unknown format"),
        ("All checks passed.", "unknown format"),
        (b'{"reward_name": "caf\xe9"}', "UTF-8"),
        ("[" * 100_000, "nested"),
        ('{"a":' * 150 + "1" + "}" * 150, "nested"),
        ('{"a": ' + "9" * 5000 + "}", "number too long"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_and_nothing_is_written(ws, content, said):
    path = ws.write("report.json", content)
    ran = ws.sign(evidence=[path], expect=2)
    assert "report.json" in ran.err and said in ran.err and "Fix:" in ran.err
    assert sorted(entry.name for entry in ws.model.iterdir()) == [
        "config.json",
        "model.safetensors",
    ]
    assert cli("check", path, "--json").json["evidence"] == []
