"""`attest overlap`: the files that it reads, its shards, and what it writes."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import attest
from attest.core.common.base import sha256
from attest.disk.zstandard import zstd
from attest.scanning.overlap import corpus, search
from tests.overlap.builders import questions, searched, write
from tests.support import cli, package

TEST = questions(50, 1)
TRAIN = [item | {"answer": f'"So",\n{item["answer"]}'} for item in questions(300, 2) + TEST[:10]]


def saved(folder, name):
    path = folder / name
    if path.suffix in (".gz", ".zst"):
        packer = gzip if path.suffix == ".gz" else zstd
        data = saved(folder, path.stem).read_bytes()
        path.write_bytes(packer.compress(data[:999]) + packer.compress(data[999:]))
    elif path.suffix == ".parquet":
        table = package("pyarrow").Table.from_pylist(TRAIN)
        package("pyarrow.parquet").write_table(table, path, row_group_size=40)
    else:
        write(path, [item["question"] for item in TRAIN] if path.suffix == ".txt" else TRAIN)
    return path


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_BYTES", 4000)
    monkeypatch.setattr(corpus, "_BATCH_CHARACTERS", 1500)


@pytest.mark.parametrize(
    "name", ["a.txt", "a.csv", "a.jsonl", "a.json", "a.parquet", "a.jsonl.gz", "a.csv.zst"]
)
def test_shards_of_one_file_lose_no_item(tmp_path, small_shards, name):
    record, _ = searched(tmp_path, saved(tmp_path, name), TEST, jobs=1)
    assert (record.train_items, record.seen) == (310, 10)
    assert record.canaries_planted > 2 or name == "a.json"


@pytest.mark.parametrize(
    "shape",
    [
        lambda items: {"version": 1, "data": items},
        lambda items: {f"q{n}": item for n, item in enumerate(items)},
        lambda items: {key: [item[key] for item in items] for key in items[0]},
        lambda items: {key: {n: item[key] for n, item in enumerate(items)} for key in items[0]},
        lambda items: {"columns": [*items[0]], "data": [[*item.values()] for item in items]},
    ],
)
def test_the_items_of_a_json_document(tmp_path, shape):
    record, _ = searched(tmp_path, TRAIN, write(tmp_path / "test.json", shape(TEST)))
    assert (record.items, record.seen) == (50, 10)


def test_a_folder_with_a_document_for_each_item(ws):
    for number, item in enumerate(TEST):
        ws.write(f"test/{number}.json", item | {"choices": [{"text": "yes"}, {"text": "no"}]})
    record, _ = searched(ws.root, TRAIN, ws.root / "test")
    assert (record.items, record.seen) == (50, 10)


def test_folders_of_pictures_match_by_their_bytes(tmp_path, ws):
    for number in range(30):
        ws.write(f"train/cat/{number}.png", b"\x89PNG\0%d" % number)
        ws.write(f"test/{number}.png", b"\x89PNG\0%d" % (number + 25))
    ws.write("test/README.md", "Pictures of cats.")
    record, _ = searched(tmp_path, ws.root / "train", ws.root / "test")
    assert (record.seen, record.clean) == (5, 25)


def test_every_executor_gives_the_same_record(tmp_path, small_shards):
    train, steps = saved(tmp_path, "a.jsonl"), []
    alone = searched(tmp_path, train, TEST, jobs=1, progress=lambda *step: steps.append(step))
    assert len(steps) > 2 and sum(done for done, _ in steps) == pytest.approx(steps[0][1], abs=20)
    assert searched(tmp_path, train, TEST, jobs=2) == alone
    with ThreadPoolExecutor(2) as threads:
        assert searched(tmp_path, train, TEST, executor=threads) == alone
    distributed = package("distributed")
    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        assert searched(tmp_path, train, TEST, executor=client.get_executor()) == alone


def test_the_command_fails_a_leak_and_keeps_text_out_of_the_evidence(ws):
    train, test = saved(ws.root, "a.csv"), write(ws.root / "test.jsonl", TEST)
    out, matches = ws.root / "overlap.json", ws.root / "matches.jsonl"
    ran = cli("overlap", "--train", train, "--test", test, "--out", out, "--matches", matches)
    assert ran.code == 1 and "10 of 50 test items (20.0%)" in ran.text
    record = json.loads(out.read_text())
    assert [*record["train"], record["test"]] == [sha256(f.read_bytes()) for f in (train, test)]
    assert not any(item["question"][:20] in out.read_text() for item in TEST)
    assert [json.loads(line)["item"] for line in matches.read_text().splitlines()] == [
        *range(1, 11)
    ]
    ws.sign(evidence=[out])
    assert ws.verify(policy="require = []").codes == ["test-data-seen-in-training"]


def test_a_search_that_cannot_see_misses_its_canary(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_joined", lambda batch: "some other words")
    train, test = saved(tmp_path, "a.csv"), write(tmp_path / "test.jsonl", TEST)
    (item,) = attest.overlap(train, test, out=tmp_path / "out.json").evidence
    assert [reason.code for reason in item.reasons] == ["overlap-search-blind"]


def test_an_empty_file_among_others_is_inconclusive(ws):
    write(ws.root / "train" / "a.jsonl", TRAIN[:100])
    ws.write("train/_SUCCESS", "")
    assert searched(ws.root, ws.root / "train", TEST)[1] == "pass"
    ws.write("train/b.jsonl", "")
    assert searched(ws.root, ws.root / "train", TEST)[1] == "inconclusive"


@pytest.mark.parametrize(
    ("name", "content", "flags", "said"),
    [
        ("a.txt", b"\n\n", [], "holds no training items"),
        ("a.csv", b"question,answer\n", [], "holds no training items"),
        ("a.json", b"[]", [], "holds no training items"),
        ("a.json", b'[{"a": 1}, {"a": 2}', [], "cut short"),
        ("a.jsonl", b'{"a": 1}\n{"a": ', [], "cut short"),
        ("a.csv", b'a,b\nx,"y\n', [], "cut short"),
        ("a.txt.gz", gzip.compress(b"some words " * 99)[:-9], [], "cut short"),
        ("a.txt.zst", zstd.compress(b"some words " * 99)[:-4], [], "cut short"),
        ("a.npy", b"\x93NUMPY\1\0", [], "cannot be searched"),
        ("a.txt", "训练数据不在这里".encode("gbk"), [], "cannot be searched"),
        ("a.txt", b"words", ["--ngram", 99], "--ngram is 99"),
        ("a.txt", b"words", ["--id", "nobody"], "test set has no column"),
        ("a.txt", b"words", ["--id", "answer"], "training data has no column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_searched_is_an_error(ws, name, content, flags, said):
    test, out = write(ws.root / "test.jsonl", TEST), ws.root / "out.json"
    ran = cli("overlap", "--train", ws.write(name, content), "--test", test, "--out", out, *flags)
    assert ran.code == 2 and said in ran.text and not out.exists()


def test_the_evidence_is_not_written_into_the_data(tmp_path):
    train, test = write(tmp_path / "train" / "a.jsonl", TRAIN), write(tmp_path / "b.jsonl", TEST)
    with pytest.raises(attest.InputError, match="would change the data"):
        attest.overlap(train.parent, test, out=train.with_name("out.json"))
