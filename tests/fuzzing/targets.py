"""What `make fuzz` feeds bytes to. A target may refuse with an AttestError, and nothing else."""

import io
import json
import pickle
from _compat_pickle import NAME_MAPPING
from contextlib import suppress
from datetime import UTC, datetime

from attest.authentic.trusted import unchecked
from attest.core.common.canonical import canonical
from attest.core.common.errors import AttestError
from attest.core.common.parsing import parse_toml
from attest.core.common.text import decode
from attest.core.common.validation import validate
from attest.core.decision.judging import judge
from attest.core.evidence.kinds.reward_plan.plan import read_plan
from attest.core.evidence.policy import policy_type, read_policy
from attest.core.evidence.record import Context
from attest.core.formats.endorsement import parse_endorsement
from attest.core.formats.manifest import Manifest, ModelFile, parse_sums
from attest.core.formats.release import Offer
from attest.core.formats.release_file import ReleaseFile
from attest.core.formats.statement import parse_passport
from attest.core.inventory.inventory import Inventory
from attest.log.notes import Note
from attest.log.reading import Log, LogTrust
from attest.models.content_types import type_of
from attest.passports.opening import open_unverified
from attest.passports.packing import unpack
from attest.readers.offers import read_evidence
from attest.scanning.examining import Examination
from attest.scanning.wholeness import flaws_in
from tests.fuzzing import logs
from tests.scan import examining

AT = datetime(2027, 1, 1, tzinfo=UTC)
MODEL = Manifest(
    {"config.json": ModelFile("0" * 64, 2, "data"), "w/model.pkl": ModelFile("1" * 64, 9, "pickle")}
)
MODEL_FILES = [
    *(f"model.{end}" for end in ("pkl", "joblib", "pt", "npy", "skops", "gguf", "onnx", "keras")),
    *("model.safetensors", "model.safetensors.index.json", "saved_model.pb", "config.json"),
    *("chat_template.jinja", "MLmodel", "conda.yaml", "requirements.txt"),
]
# With a threshold for every kind, so that every rule runs.
STRICT = """
evaluation.thresholds = [{metric = "*", min = 0.5}]
adversarial-test.min_pass_rate = 0.5
reward-seeking.max_grader_gap = 0.2
max_age_days.default = 30
"""
POLICY = read_policy(parse_toml(STRICT, "policy"), "policy")


def bundle(data, scratch):
    statement(unchecked(data, "bundle").payload, scratch)


def statement(data, scratch):
    for parse in (parse_passport, parse_endorsement):
        with suppress(AttestError):
            canonical(parse(data, "statement"))


def sums(data, scratch):
    try:
        files = {path: ModelFile(digest, 0, "data") for path, digest in parse_sums(data)}
    except ValueError:
        return
    # One listing has one spelling, and names nothing outside the model.
    assert Manifest(files).sums() == data
    assert all({"", ".", ".."}.isdisjoint(path.split("/")) for path in files)


def settings(data, scratch):
    table = parse_toml(decode(data, "settings"), "settings")
    for model in (policy_type(), ReleaseFile):
        with suppress(AttestError):
            canonical(validate(model, table, "settings"))
    canonical(read_plan(table, "settings"))


def readers(data, scratch):
    path = scratch / "report"
    path.write_bytes(data)
    (piece,), _ = read_evidence([(path, Offer())])
    record = piece.evidence.record
    for context in (Context(POLICY), Context(POLICY, Inventory(MODEL))):
        item = judge(piece.evidence, context, AT, AT).item
        json.dumps(item.model_dump(mode="json"), allow_nan=False, ensure_ascii=False).encode()
        assert bool(item.reasons) == (item.verdict in ("fail", "inconclusive"))
        type(record).judge_together([record], context)


def file_types(data, scratch):
    type_of("weights.dat", io.BytesIO(data))


def examiners(data, scratch):
    """The first byte picks a name. An examiner may raise, and the file then counts as unread."""
    name, stream = MODEL_FILES[data[0] % len(MODEL_FILES) if data else 0], io.BytesIO(data[1:])
    examination = Examination(name, float("inf"))
    examination.examine(name, stream, type_of(name, stream))
    for flaw in flaws_in(name, examination.seen):
        canonical(flaw)


class _Inert(type):
    """Stands for every name, and for whatever calling it returns."""

    def __call__(cls, *arguments, **options):
        return cls

    def __setstate__(cls, state):
        pass


def pickles(data, scratch):
    """Nothing is raised, and whatever an unpickler asks for in a file that passes is listed."""
    seen, asked = examining.look(data), set()
    if examining.objections(seen):
        return
    for unpickler in (pickle.Unpickler, pickle._Unpickler):

        class Asking(unpickler):
            def find_class(self, module, name):
                asked.add(name)
                return _Inert("Inert", (), {})

        with suppress(Exception):
            Asking(io.BytesIO(data)).load()
    listed = {name.partition(":")[2] for name in seen.imports}
    assert asked <= listed | {"_load_from_bytes", *(name for _, name in NAME_MAPPING)}


def log_files(data, scratch):
    """The first byte picks a file of a good log. No other content gives other entries."""
    name, good = logs.NAMES[data[0] % len(logs.NAMES) if data else 0], logs.good_files()
    log = Log(logs.InMemory({**good, name: data[1:]}), LogTrust(key=None))
    assert log.note.cosigned_at(logs.COSIGNER.public_key) is None
    assert good["checkpoint"].startswith(log.tree.checkpoint.text.encode())
    assert name == "checkpoint" or data[1:] == good[name]


def log_entries(data, scratch):
    """The holder of a log's key appends these bytes, as its last entry."""
    storage = logs.InMemory(dict(logs.good_files()))
    after, files = logs.Forgetful(storage, logs.NEW, None).head().tree.grown([data[:65_535]])
    signature = logs.NEW.sign_message(after.text.encode())
    note = Note(after.text).signed(after.origin, logs.NEW.public_key, signature)
    storage.files |= {**files, "checkpoint": note.encode()}
    log = Log(storage, LogTrust(key=None))
    assert log.fresh_until > log.time
    log.deployments(AT)
    log.check_fresh(AT, AT)


def log_objects(data, scratch):
    open_unverified(unpack(data, "object"))


_TARGETS = (bundle, statement, sums, settings, readers, file_types, examiners, pickles)
TARGETS = {target.__name__: target for target in (*_TARGETS, log_files, log_entries, log_objects)}


def run(name, data, scratch):
    """Whether the target took the input. False is a clean refusal."""
    try:
        TARGETS[name](data, scratch)
    except AttestError as error:
        assert error.reasons and all(one.message and one.remedy for one in error.reasons)
        return False
    return True
