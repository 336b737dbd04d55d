"""The verdict on a record of overlap."""

import pytest

from attest.disk.datasets import digest_of_files, hash_files
from tests.overlap.builders import overlap_record
from tests.support import codes

SEEN, UNEXAMINED, BLIND = "test-data-seen-in-training", "overlap-unexamined", "overlap-search-blind"
EDITED = "report-contradicts-itself"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"seen": 5}, []),
        ({"seen": 6}, [SEEN]),
        ({"clean": 50, "too_short": 50}, []),
        ({"clean": 49, "too_short": 30, "not_comparable": 21}, [UNEXAMINED]),
        ({"seen": 4, "clean": 56, "too_short": 40}, [UNEXAMINED]),
        ({"seen": 0, "clean": 60}, [EDITED]),
        ({"test": "a" * 64}, [EDITED]),
        ({"canaries_found": 0}, [BLIND]),
        ({"canaries_found": 0, "canaries_planted": 0}, [BLIND]),
        ({"ngram": 500}, [BLIND]),
        ({"train_items": 0}, [BLIND]),
        ({"items": 0, "clean": 0}, [BLIND]),
        ({"methods": []}, [BLIND]),
        ({"empty_files": 1}, [BLIND]),
    ],
)
def test_the_default_policy(ws, fields, expected):
    assert codes(ws.check(overlap_record(**fields))) == expected


@pytest.mark.parametrize(("most", "verdict"), [(0.01, "fail"), (0.2, "pass"), (1, "recorded")])
def test_the_policy_sets_the_limit(ws, most, verdict):
    assert ws.check(overlap_record(10), f"[data-overlap]\nmax_seen = {most}")["verdict"] == verdict


@pytest.mark.parametrize(("other", "code"), [({}, 0), ({"test": "c" * 64}, 1)])
def test_only_a_search_of_the_same_data_supersedes(ws, other, code):
    train, test = (digest_of_files(hash_files(ws.write(role, role))) for role in ("train", "test"))
    other = {"train": [train], "test": test} | other
    doubtful = overlap_record(clean=10, too_short=90, train=[train], test=test)
    sets = 'datasets = [{path = "train", role = "train"}, {path = "test", role = "test"}]'
    ws.sign("--release", ws.write("attest.toml", sets), evidence=[doubtful])
    digest = ws.check(doubtful)["canonical_sha256"]
    ws.endorse("--evidence", ws.evidence(overlap_record(**other)), "--supersedes", digest)
    assert ws.verify(policy="require = []").code == code
