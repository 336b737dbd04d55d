"""Seeded texts and rows, and the files that hold them."""

import csv
import json
import random

import attest
from attest.core.evidence.kinds.data_overlap import DataOverlap

SYSTEM = "You are a careful assistant. Read what follows, think it through, and answer in one line."
WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in ("", "n", "ra", "lo", "st")]


def sentences(count, seed, words=(9, 30)):
    rng, weights = random.Random(seed), [1 / rank for rank in range(1, len(WORDS) + 1)]
    return [" ".join(rng.choices(WORDS, weights, k=rng.randint(*words))) for _ in range(count)]


def questions(count, seed):
    pairs = zip(sentences(count, seed), sentences(count, -seed - 99), strict=True)
    return [{"question": f"{question}?", "answer": answer} for question, answer in pairs]


def patients(count, seed):
    rng = random.Random(seed)
    return [
        {
            "age": rng.randint(18, 90),
            "dose": round(rng.uniform(0, 9), 1),
            "pulse": rng.randint(100, 190),
            "weight": rng.randint(300, 700),
            "ward": rng.choice(["North", "South", "East"]),
        }
        for _ in range(count)
    ]


def write(path, items):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as stream:
        if path.suffix == ".csv":
            writer = csv.DictWriter(stream, list(items[0]))
            writer.writeheader()
            writer.writerows(items)
        elif path.suffix == ".json":
            json.dump(items, stream, indent=1)
        else:
            spell = json.dumps if path.suffix == ".jsonl" else str
            stream.writelines(f"{spell(item)}\n" for item in items)
    return path


def searched(folder, train, test, suffix=".jsonl", **options):
    """The record and the verdict for two sets, which are written first if they are lists."""
    train = write(folder / f"train{suffix}", train) if isinstance(train, list) else train
    test = write(folder / f"test{suffix}", test) if isinstance(test, list) else test
    (item,) = attest.overlap(train, test, out=folder / "overlap.json", **options).evidence
    record = DataOverlap.model_validate_json((folder / "overlap.json").read_bytes())
    assert record.canaries_found == record.canaries_planted
    return record, item.verdict


def overlap_record(seen=0, **fields):
    return {
        "kind": "data-overlap",
        "version": 1,
        "train": ["a" * 64],
        "test": "b" * 64,
        "methods": ["ngrams"],
        "ngram": 8,
        "train_items": 900,
        "train_bytes": 90_000,
        "canaries_planted": 1,
        "canaries_found": 1,
        "items": 100,
        "seen": seen,
        "clean": 100 - seen,
    } | fields
