"""No row or cell of a table is dropped without a word."""

import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

import attest
from attest.core.common.canonical import canonical
from attest.readers.detect import read_record
from attest.readers.logged_names import is_training
from tests.support import cli

HEAD = "task,metric,value,total,note\n"
# That of the clean table below, from before rows were counted.
DIGEST = "72a05b073ea0b3748b5ff688952852a57930f1238f0c441001b0f6a96b4e708a"
REFUSED = {
    "line 2: an open quote": HEAD + 'a,accuracy,0.9,500,"see note\nb,accuracy,0.1,500,\n',
    "line 3: an open quote": HEAD + 'a,m,1,9,\nb,m,1,9,"see\nc,m,0.1,9,"low"\n',
    "line 2: it has more cells": "task,metric,value,\na,error_rate,0,62\n",
    "line 2: value is '0' with 62 beside it": "task,metric,value,note\na,error_rate,0,62\n",
    "line 1: it holds numbers": "b,accuracy,0.1,500,\n" + HEAD + "a,accuracy,0.9,500,\n",
    "line 3: it looks like a table of scores, but has no column value": (
        HEAD + "a,m,1,9,\ntask,metric,total\nb,m,9\n"
    ),
    "line 4: it names a model": HEAD + "a,m,1,9,\ntask,metric,value,model\nb,m,1,other\n",
    "a cell is over the limit of 131,072 characters": HEAD + "a,m,1,9," + "x" * 131_073,
    "over the limit of 1,000,000 characters": HEAD + "a,m,1,9," + "," * 1_000_000,
    "over the limit of 5,000,000 cells": "task,metric,value" + "," * 10_000 + "\n"
    + "".join(f"t{n},m,1\n" for n in range(501)),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSED)
def test_a_table_that_could_lose_a_row_or_a_cell_is_refused(ws, message):
    with pytest.raises(attest.InputError, match=message):
        read_record(ws.write("t.csv", REFUSED[message]))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("task,metric,value (%)\na,m,90\ntask,metric,value\nb,m,0.6\n", [0.9, 0.6]),
        ("task,metric,value\na,m,0.9\n\nValue (%),Task,Metric\n60,b,m\n", [0.9, 0.6]),
        ("task,error_rate (%)\na,9\ntask,error_rate\nb,0.6\n", [0.09, 0.6]),
        (HEAD + 'a,m,0.9,9,"one, two, three, four,\nfive, ""six"""\n', [0.9]),
        (",task,metric,value\n0,a,m,0.9\n", [0.9]),
        ("task,metric,value,seed\na,m,0,42\nb,m,0.5,42\n", [0, 0.5]),
        ("metric,value,total\nm,0.5,9\n", [0.5]),
    ],
)
def test_each_row_is_read_under_its_own_header(ws, text, values):
    assert [score.value for score in read_record(ws.write("t.csv", text)).scores] == values


def test_only_train_and_training_are_training_data(ws):
    splits = ("post-training", "Training", "train", "pre_train")
    rows = "".join(f"a,accuracy,0.5,{split}\n" for split in splits)
    result = cli("check", ws.write("t.csv", "task,metric,value,split\n" + rows), "--json").json
    (item,) = result["evidence"]
    assert [score["variant"] for score in item["facts"]["scores"]] == ["post-training", "pre_train"]
    assert item["rows"] == {"read": 2, "set_aside": {"training data": 2}}
    assert "training data (2 rows)" in result["notes"][0]
    assert not is_training("post_training_accuracy", ()) and is_training("best_train_acc", ())


def test_every_result_counts_its_rows_and_keeps_its_digest(ws):
    clean = ws.write("clean.csv", "task,metric,value,total\na,accuracy,0.9,500\n")
    noted = ws.write("noted.csv", "Q3\n" + HEAD + '# rerun\na,accuracy,0.9,500,"good\nenough"\n')
    assert "1 row read, 0 set aside" in cli("check", clean).text
    said = cli("check", noted).text
    assert "1 row read, 2 set aside" in said
    assert "other columns (note)" in said and "one row of lines 4 to 5" in said
    assert {ws.check(path)["canonical_sha256"] for path in (clean, noted)} == {DIGEST}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
KEYS = st.text('abZ\x00"', max_size=2) | st.text(max_size=2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.recursive(SCALARS, lambda item: st.lists(item) | st.dictionaries(KEYS, item), max_leaves=4)
)
@example([1.0, -0.0, 1e-4, 2.0**53 - 1, 2**53 - 1, "\x7f\x1f\u2028\b\U0001f600"])
@example([9.9e-5, 1e16, 1e21])
@example({"\uffff": 1, "\U0001f600": 2})
@example({1: 2})
@example([2**53])
@example(["\ud800"])
def test_the_quick_spelling_of_a_long_table_is_the_library_s(value):
    try:
        expected = rfc8785.dumps(value)
    except rfc8785.CanonicalizationError:
        with pytest.raises(attest.InputError):
            canonical(value)
    else:
        assert canonical(value) == expected
