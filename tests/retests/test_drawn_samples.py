"""The few items of each test that a report shows."""

import csv

import pytest

from attest.core.common import limits
from attest.operations.drawn_samples import drawn_samples
from attest.operations.verify import VerifyRequest, audit
from tests.readers.trackers import FIXTURES
from tests.retests.conftest import Audit, truth
from tests.support import corpus

LOGS = FIXTURES / "item-logs"


def audited(ws, private=True):
    found = audit(VerifyRequest(model=ws.model, key=ws.pub))
    return found.with_originals([ws.root / "model.private"] * private)


def drawn(ws, report, *flags):
    ws.sign("--force", *flags, evidence=[report])
    (samples,) = drawn_samples(audited(ws)).values()
    return samples


@pytest.mark.parametrize(
    "report",
    [
        LOGS / "inspect" / "two-of-ten.eval",
        LOGS / "inspect" / "two-of-ten.json",
        next((LOGS / "lm-eval").glob("results_*.json")),
        corpus("garak/fail.report.jsonl"),
    ],
    ids=lambda path: path.name,
)
def test_a_tool_s_log_gives_five_samples_with_their_inputs(ws, report):
    samples = drawn(ws, report)
    assert len(samples) == 5 and all(sample.input for sample in samples)


@pytest.mark.parametrize("flags", [(), ("--publish-originals",)])
def test_the_draw_is_that_of_sample_with_the_passport_s_digest_as_its_seed(ws, flags):
    rows, provider = truth(), Audit(ws)
    digest = provider.sign(rows, *flags).json["passport_digest"]
    (samples,) = drawn_samples(audited(ws)).values()
    assert provider.sample(5, digest).code == 0
    with (ws.root / "sample.csv").open() as stream:
        assert [sample.id for sample in samples] == [row["id"] for row in csv.DictReader(stream)]
    for sample in samples:
        row = rows[int(sample.id[1:])]
        said = row["input"], str(row["prediction"]), str(row["label"])
        assert (sample.input, sample.output, sample.expected) == said
        assert sample.correct == (row["prediction"] == row["label"])


def test_text_is_cut_and_cannot_move_a_cursor(ws):
    rows = [{"input": "a\x1b[2J\u202e\n<b>" + "x" * 9000, "label": 1, "prediction": 1}]
    (sample,) = drawn(ws, Audit(ws).table("rows.csv", rows))
    assert sample.input.startswith(r"a\x1b[2J\u202e <b>x")
    assert len(sample.input) == limits.DRAWN_CHARACTERS


@pytest.mark.parametrize("name", ["lm-eval/distilgpt2-high.json", "inspect-ai/no-score.json"])
def test_a_report_without_scored_items_has_no_samples(ws, name):
    assert drawn(ws, corpus(name)) == ()


@pytest.mark.parametrize("limit", ["DRAWN_FROM_BYTES", "DRAWN_FROM_ITEMS"])
def test_a_file_over_a_limit_gives_no_draw_from_its_first_part(ws, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 9)
    assert drawn(ws, LOGS / "inspect" / "two-of-ten.eval") == ()


def test_an_original_that_is_absent_or_not_wanted_is_not_read(ws):
    Audit(ws).sign(truth())
    assert drawn_samples(audited(ws, private=False)) == {}
    assert drawn_samples(audited(ws), lambda item: not item.private) == {}
