"""The fuzz targets, on seeded damage to good input and on any case that `make fuzz` saved."""

import base64
import json
import random

import pytest

from tests.fuzzing import logs, targets
from tests.scan.examining import EXAMINERS
from tests.support import ROOT, UNSAFE_PICKLE

PASSPORT = ROOT / "tests/vectors/v1/every-kind/model/passport"
BUNDLE = (PASSPORT / "passport.sigstore.json").read_bytes()
GOOD = {
    "bundle": [BUNDLE],
    "statement": [base64.b64decode(json.loads(BUNDLE)["dsseEnvelope"]["payload"])],
    "sums": [(PASSPORT / "SHA256SUMS").read_bytes()],
    "settings": [(ROOT / "examples/reward_plan/plan.toml").read_bytes()],
    "readers": [
        data
        for path in sorted(PASSPORT.glob("evidence/*"))
        if (data := path.read_bytes()).startswith(b"{")
    ],
    "file_types": [UNSAFE_PICKLE],
    "pickles": [data for examiner in EXAMINERS for data in examiner.canaries().values()],
    "examiners": [bytes([name]) + UNSAFE_PICKLE for name in range(3)],
    "log_files": logs.files_as_seeds(),
    # A start or a rotation is good only in its own place.
    "log_entries": logs.entries_as_seeds()[2:],
    "log_objects": [logs.packed(PASSPORT)],
}


@pytest.mark.parametrize("name", targets.TARGETS)
def test_good_input_is_taken_and_damaged_input_crashes_nothing(name, tmp_path):
    for saved in ROOT.glob(f"tests/fuzzing/cases/{name}-*"):
        targets.run(name, saved.read_bytes(), tmp_path)
    chance = random.Random(name)
    for data in GOOD[name]:
        assert targets.run(name, data, tmp_path)
        for _ in range(40):
            at, put = chance.randrange(len(data)), chance.randbytes(chance.randrange(3))
            targets.run(name, data[:at] + put + data[at + chance.randrange(4) :], tmp_path)
