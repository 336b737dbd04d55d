"""The page and attest implement one format, and must agree on what is authentic."""

from random import Random

import pytest

from tests.checker.cases import VECTORS, Case
from tests.checker.mutations import MUTATIONS

BATCHES = 10
BAD_NEWS = {
    "release-withdrawn": "Withdrawn",
    "release-refused": "Refused",
    "incident-open": "Open incident",
    "finding-open": "Open finding",
}


def compare(case, reader, refusable=False):
    """What is wrong with the page's answer, if anything, and attest's verdict."""
    expected, ran = case.by_attest()
    shown = case.by_page(reader)
    if expected is None:
        agrees = shown.verdict in ("not-authentic", "not-checked")
    elif shown.verdict == expected:
        news = {BAD_NEWS[code] for code in ran.codes if code in BAD_NEWS}
        digests = ran.json["passport_digest"], ran.json["model_digest"]
        agrees = news == set(shown.alarms) & set(BAD_NEWS.values())
        agrees &= all(digest in shown.text for digest in digests)
    else:
        agrees = refusable and shown.verdict == "not-checked"
    problem = f"attest: {ran.code} {ran.json['reasons'][:1]}\npage: {shown.text[:400]}"
    return None if agrees else problem, expected


@pytest.mark.parametrize("name", [name for name in VECTORS if "--key" in VECTORS[name]])
def test_a_frozen_vector_gets_attests_answer(name, reader, tmp_path, monkeypatch):
    case = Case(name, tmp_path / "case")
    monkeypatch.chdir(case.root)
    assert compare(case, reader)[0] is None


def test_there_are_500_mutations():
    assert len(MUTATIONS) >= 500


@pytest.mark.parametrize("batch", range(BATCHES))
def test_a_mutation_gets_attests_answer(batch, reader, tmp_path, monkeypatch, caplog):
    # One flipped bit can make pypdf warn so often that capturing it doubles the time.
    caplog.set_level("ERROR", "pypdf")
    problems, verdicts = [], set()
    for change, vectors, refusable, turn in MUTATIONS[batch::BATCHES]:
        seed = f"{change.__name__}-{turn}"
        random = Random(seed)
        case = Case(random.choice(vectors), tmp_path / seed)
        change(case, random, turn)
        monkeypatch.chdir(case.root)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"{seed}-state"))
        problem, verdict = compare(case, reader, refusable)
        verdicts.add(verdict)
        if problem:
            problems.append(f"{seed}\n{problem}")
    assert not problems, "\n\n".join(problems)
    assert {None, "authentic"} <= verdicts
