"""Scores from a CSV as spreadsheets save it, and from Python."""

import numpy as np
import pytest

import attest
from attest.readers.detect import read_record
from tests.readers.trackers import threshold
from tests.support import cli, package

HEAD = "task,metric,group,value,total\n"
CLEAN = HEAD + "credit,accuracy,,0.85,1200\ncredit,accuracy,sex=f,0.655,200\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title rows": "Results, Q3\n,,,,\n" + CLEAN + ",,,,\n",
    "per cent signs": CLEAN.replace("0.85", "85%").replace("0.655", '"65,5 %"'),
    "per cent in the heading": CLEAN.replace("value", "Value (%)")
    .replace("0.85", "85")
    .replace("0.655", "65.5"),
    "letter case": CLEAN.replace(HEAD, HEAD.upper()).replace("accuracy,sex", "Accuracy,sex"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "a word for everyone": CLEAN.replace(",,", ",Overall,"),
    "another order": HEAD + "".join(reversed(CLEAN.splitlines(True)[1:])),
    "two files joined": CLEAN.replace("1200\n", "1200\n" + HEAD),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_record(ws, name):
    clean = read_record(ws.write("clean.csv", CLEAN))
    assert [(one.group, one.value, one.total) for one in clean.scores] == [
        (None, 0.85, 1200),
        ("sex=f", 0.655, 200),
    ]
    assert read_record(ws.write("saved.csv", SAVED[name])) == clean


@pytest.mark.parametrize("row", range(3))
@pytest.mark.parametrize(
    "slip", ["Accuracy", "accuracy.", "\uff41ccuracy", "accuracy\u200b", "\x1b[1maccuracy\x1b[0m"]
)
def test_one_row_s_spelling_takes_no_score_past_its_threshold(ws, slip, row):
    def table(odd):
        rows = [
            f"t{n},{odd if n == row else 'accuracy'},,0.{9 - 4 * (n == row)},9" for n in range(3)
        ]
        return ws.write("t.csv", (HEAD + "\n".join(rows)).encode())

    clean = read_record(table("accuracy"))
    assert read_record(table(slip)) == clean
    assert ws.check(table(slip), threshold("accuracy", min=0.8))["verdict"] == "fail"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["AUC", "auc"], "auc"),
        (["auc", "AUC"], "auc"),
        (["auc", "AUC", "AUC"], "AUC"),
        (["pre\u0301cision"], "pr\u00e9cision"),
    ],
)
def test_a_name_gets_its_commonest_spelling(ws, written, read):
    rows = "".join(f"t{n},{name},,0.5,9\n" for n, name in enumerate(written))
    assert {
        one.metric for one in read_record(ws.write("t.csv", (HEAD + rows).encode())).scores
    } == {read}


COUNTED = "task,metric,value,successes,total\n"
REFUSED = {
    "line 3: it repeats line 2": HEAD + "t,m,a=1 & b=2,0.9,9\nt,m,b = 2&a=1,0.5,9\n",
    "line 4: it repeats line 3": CLEAN + "credit,accuracy,Sex=F,0.9,200\n",
    "line 4: credit accuracy is 90 here and 0.85 on line 2": CLEAN + "credit,accuracy,b,90,9\n",
    "line 3: t m is 90 here": HEAD + "t,m,a,85%,9\nt,m,b,90,9\n",
    "line 2: value is '1,234', which may mean 1.234 or 1234": HEAD + 't,loss,,"1,234",9\n',
    "line 2: value is '1.234', which may mean": "task;metric;value\nt;loss;1.234\n",
    "line 2: it has more cells": HEAD + "t,accuracy,,0,85,9\n",
    "line 2: value is '0.8 ± 0.1', which is not a number": HEAD + "t,m,,0.8 ± 0.1,9\n",
    "line 2: value is 0.9, but 50 of 100 is 0.5": COUNTED + "t,m,0.9,50,100\n",
    "line 2: value is 1, but 60 of 100": COUNTED + "t,m,1,60,100\n",
    "line 2: 5 successes are more": COUNTED + "t,m,,5,4\n",
    "line 2: successes has no total": COUNTED + "t,m,,5,\n",
    "line 3: task is blank": HEAD + "t,m,a,1,9\n,m,b,1,9\n",
    "several models": "task,metric,value,model\nt,m,1,a\nu,m,1,b\n",
    "has no column value": "task,metric,total\nt,m,9\n",
    "a header and no scores": HEAD,
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_ambiguous_table_is_refused_with_its_line(ws, message):
    ran = cli("check", ws.write("t.csv", REFUSED[message]))
    assert ran.code == 2 and message in ran.err


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("task;metric;value\na;loss;1,234\nb;loss;0,5\n", [1.234, 0.5]),
        (
            'task,metric,value\na,loss,1.234\nb,loss,"1,234.5"\nc,loss,#DIV/0!',
            [1.234, 1234.5, None],
        ),
        (COUNTED + "a,m,0.67,2,3\nb,m,66.7,2,3\nc,m,,0,0\n", [2 / 3, 2 / 3, None]),
    ],
)
def test_numbers_that_the_table_settles(ws, text, values):
    assert [one.value for one in read_record(ws.write("t.csv", text)).scores] == values


def saved(ws, scores, **options):
    record = read_record(attest.save_scores(ws.root / "s.json", scores, task="t", **options))
    return [(one.metric, one.group, one.value, one.total) for one in record.scores]


def test_numbers_and_dicts_become_scores(ws):
    assert saved(ws, np.float32(0.9), metric="acc", total=np.int64(9)) == [("acc", None, 0.9, 9)]
    assert saved(ws, {"acc": 1, "f1": np.nan}) == [("acc", None, 1, None), ("f1", None, None, None)]
    by_group = [("acc", "a", 0.5, 4), ("acc", None, 0.7, None)]
    assert saved(ws, {"a": 0.5}, metric="acc", total={"a": 4}, overall=0.7) == by_group
    assert saved(ws, {"acc": {"a": 0.5}, "count": {"a": 4.0}}, overall={"acc": 0.7}) == by_group
    assert saved(ws, {"a": {"acc": 0.5, "support": 4}, "acc": 0.7}) == by_group


def test_a_pandas_table_gives_a_group_for_each_row(ws):
    pd = package("pandas")
    index = pd.MultiIndex.from_tuples([("f", 1), ("m", 2)], names=["sex", "band"])
    frame = pd.DataFrame({"acc": np.float32([0.9, np.nan]), "count": [20, np.nan]}, index)
    expected = [("acc", "sex=f, band=1", 0.9, 20), ("acc", "sex=m, band=2", None, None)]
    assert saved(ws, frame) == saved(ws, frame["acc"], total=frame["count"]) == expected
    assert saved(ws, pd.Series({"acc": 0.5, "count": 8})) == [("acc", None, 0.5, 8)]
    for numbered in (frame.reset_index(), pd.Series([0.9, 0.8])):
        with pytest.raises(attest.InputError, match="rows are numbered"):
            saved(ws, numbered)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (0.9, {}, "needs the name of its metric"),
        ([0.9, 0.8], {"metric": "acc"}, "not a number"),
        ({"acc": True}, {}, "not a number"),
        ({"count": 5}, {}, "no scores"),
        ({"acc": 0.9}, {"total": 0.5}, "count is 0.5"),
        ({"a": 0.9}, {"metric": "acc", "total": 100}, "no such score"),
        ({"acc": 0.9}, {"overall": 0.8}, "twice"),
    ],
)
def test_what_is_no_score_is_refused(ws, scores, options, message):
    with pytest.raises(attest.InputError, match=message):
        saved(ws, scores, **options)


def test_scores_saved_in_a_run_are_tied_to_the_weights(ws):
    for _ in range(2):
        with attest.run(ws.model, out=ws.root / "run") as run:
            path = attest.save_scores(run.out / "s.json", {"accuracy": 0.9}, task="credit")
        assert run.reports == [path]
    ws.sign("--no-reward-training", evidence=[run.out])
    assert ws.verify().json["evidence"][0]["binding"] == "digest"
