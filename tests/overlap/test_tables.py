"""Finding copies of rows, and not mistaking chance or a row number for one."""

import random

import pytest

from tests.overlap.builders import patients, searched, write
from tests.support import package

TEST, OTHERS = patients(100, 1), patients(400, 2)
CHANGES = {
    "same": lambda n, row: row,
    "reordered": lambda n, row: dict(reversed(row.items())),
    "renamed": lambda n, row: {f"x_{name}": value for name, value in row.items()},
    "both": lambda n, row: {f"x_{name}": value for name, value in reversed(row.items())},
    "added": lambda n, row: {"id": n, **row, "label": n % 2},
    "respelt": lambda n, row: row | {"age": float(row["age"]), "ward": f" {row['ward'].upper()}"},
    "recoded": lambda n, row: row | {"ward": len(row["ward"])},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("copies", "verdict"), [(0, "pass"), (20, "fail")])
def test_rows_are_found_however_they_were_saved(tmp_path, change, copies, verdict):
    train = [change(n, row) for n, row in enumerate(OTHERS + TEST[:copies])]
    record, given = searched(tmp_path, train, TEST, ".csv")
    assert (record.seen, record.clean, given) == (copies, 100 - copies, verdict)


@pytest.mark.parametrize(
    ("name", "spell"), [("id", "{}"), ("id", "row-{}"), ("", "{}"), ("no", "{}"), ("case_id", "{}")]
)
def test_a_row_number_neither_matches_nor_hides(tmp_path, name, spell):
    train, test = (
        [{name: spell.format(n), **row} for n, row in enumerate(rows, 1)]
        for rows in (OTHERS + TEST[:20], TEST)
    )
    assert searched(tmp_path, train, test, ".csv")[0].seen == 20


@pytest.mark.parametrize(
    ("name", "chosen", "seen"),
    [("patient_id", None, 30), ("patient_id", "none", 0), ("who", None, 0), ("who", "who", 30)],
)
def test_the_same_patient_in_other_rows(tmp_path, name, chosen, seen):
    train = [{name: f"P{n}", **row} for n, row in enumerate(OTHERS)]
    test = [{name: f"P{n}", **row} for n, row in enumerate(TEST, 370)]
    assert searched(tmp_path, train, test, ".csv", id=chosen)[0].seen == seen


def flags(count, width, seed):
    rng = random.Random(seed)
    return [{f"f{n}": rng.randrange(2) for n in range(width)} for _ in range(count)]


def test_chance_excuses_as_many_rows_as_it_explains(tmp_path):
    train, test = flags(1000, 13, 1), flags(300, 13, 2)
    record, verdict = searched(tmp_path, train, test, ".csv")
    assert (record.seen, verdict) == (0, "pass") and record.by_chance > 20
    assert searched(tmp_path, train + test[:60], test, ".csv")[1] == "fail"


def test_a_tiny_feature_space_needs_ids(tmp_path):
    train, test = flags(400, 3, 1), flags(100, 3, 2)
    record, verdict = searched(tmp_path, train, test, ".csv")
    assert (record.seen, record.not_comparable, verdict) == (0, 100, "inconclusive")
    assert searched(tmp_path, test, test, ".csv")[0].seen == 100
    rows = [row | {"user_id": f"u{7 * n}"} for n, row in enumerate(train + test)]
    assert searched(tmp_path, rows[:400], rows[400:], ".csv")[1] == "pass"


def test_columns_that_cannot_be_paired_clear_nothing(tmp_path):
    test = flags(100, 30, 1)
    train = [CHANGES["both"](0, row) for row in flags(300, 30, 2) + test]
    assert searched(tmp_path, train, test, ".csv")[1] == "inconclusive"
    prose = write(tmp_path / "notes.txt", ["no table at all"])
    assert searched(tmp_path, prose, TEST)[1] == "inconclusive"


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes"])
def test_scikit_learns_sets_as_csv_against_parquet_in_single_precision(tmp_path, name):
    package("pyarrow")
    frame = getattr(package("sklearn.datasets"), f"load_{name}")(as_frame=True).frame
    frame = frame.drop_duplicates().sample(frac=1, random_state=0)
    frame[:40].to_csv(tmp_path / "test.csv")
    frame[30:].astype("float32").to_parquet(tmp_path / "train.parquet")
    record, _ = searched(tmp_path, tmp_path / "train.parquet", tmp_path / "test.csv")
    assert (record.seen, record.clean) == (10, 30)


@pytest.mark.parametrize(
    "copy",
    [
        lambda row: {name: f"{value:.3f}" for name, value in row.items()},
        lambda row: {f"z{n}": value for n, value in enumerate(sorted(row.values()))},
        lambda row: row | {"a": 0.5},
    ],
    ids=["rounded", "shuffled", "edited"],
)
def test_measurements_are_found_when_rounded_shuffled_or_edited(tmp_path, copy):
    rng = random.Random(0)
    rows = [{name: rng.gauss(0, 1) for name in "abcdef"} for _ in range(300)]
    assert searched(tmp_path, [*map(copy, rows[80:])], rows[:100], ".csv")[0].seen == 20


@pytest.mark.parametrize(
    "spelt", ["{m}/{d}/2024", "{d}/{m}/2024", "{d}.{m}.24", "17{m}{d}000000000"]
)
@pytest.mark.parametrize("copies", [0, 100])
def test_a_date_in_another_spelling_hides_no_copy(tmp_path, spelt, copies):
    def dated(rows, form):
        days = ({"m": f"{n % 12 + 1:02}", "d": f"{n % 28 + 1:02}"} for n in range(len(rows)))
        return [row | {"when": form.format(**day)} for row, day in zip(rows, days, strict=True)]

    train = dated(TEST[:copies] + OTHERS, "2024-{m}-{d}")
    assert searched(tmp_path, train, dated(TEST, spelt), ".csv")[0].seen == copies


@pytest.mark.parametrize("options", [{"fmt": "%d"}, {"fmt": "%5.1f"}, {"delimiter": ","}])
@pytest.mark.parametrize(("first", "seen"), [(0, 100), (400, 0)])
def test_numpys_text_files_are_tables_in_any_format_of_numbers(tmp_path, options, first, seen):
    numpy, rows = package("numpy"), package("sklearn.datasets").load_digits().data
    numpy.savetxt(tmp_path / "train.txt", rows[:400])
    numpy.savetxt(tmp_path / "test.txt", rows[first : first + 100], **options)
    record, _ = searched(tmp_path, tmp_path / "train.txt", tmp_path / "test.txt")
    assert (record.seen, record.clean) == (seen, 100 - seen)
