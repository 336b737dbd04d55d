"""Seeded changes to frozen passports and PDFs. Some are harmless, and most are not."""

import base64
import hashlib
import io
import json
import shutil
import struct
import warnings
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pypdf
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from pyhanko.pdf_utils import generic

from attest.authentic.public_keys import fingerprint, public_pem
from tests.report import test_seal
from tests.report.test_seal import amended, hide_seal, paint, resaved, seal, swap_passport
from tests.support import ROOT

BUNDLE = "passport.sigstore.json"
PLAIN = ["v1/minimal", "v1/one-file", "v1/timestamped", "v1-7ec5300/run"]
ENDORSED = ["v1/every-kind", "v1-7ec5300/refusal", "v1-7ec5300/every-kind"]
REPLIED = [
    "v1-replies/review",
    "v1-replies/incident-closed",
    "v1-replies/finding-closed-and-carried",
]
SYSTEMS = ["v1-systems/system", "v1-systems/withdrawn-component"]
PDF = ["v1-7ec5300/seal"]
DS_STORE = b"\0\0\0\1Bud1" + bytes(32)
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0" + bytes(40)
KEY = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
MUTATIONS = []


def mutation(times, vectors, refusable=False):
    """`refusable`: the page may answer "not checked" where attest accepts the result."""

    def register(change):
        MUTATIONS.extend((change, vectors, refusable, turn) for turn in range(times))
        return change

    return register


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def files_in(folder, pattern="*"):
    return sorted(path for path in folder.rglob(pattern) if path.is_file())


def in_turn(options, turn):
    return options[turn % len(options)]


def flipped(data, random, start=0, end=None):
    at = random.randrange(start, end or len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


def archive(members, method=zipfile.ZIP_DEFLATED, comment=b""):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as written, warnings.catch_warnings(action="ignore"):
        written.comment = comment
        for name, data in members:
            info = name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name)
            written.writestr(info, data, method)
    return output.getvalue()


def damage(path, random):
    data = path.read_bytes()
    match random.choice(["flip"] * 4 + ["cut", "extend", "delete", "rename"]):
        case "flip":
            path.write_bytes(flipped(data, random))
        case "cut":
            path.write_bytes(data[: random.randrange(len(data))])
        case "extend":
            path.write_bytes(data + random.choice([b"\n", b"\0", b"{}"]))
        case "delete":
            path.unlink()
        case "rename":
            path.rename(path.with_name(sha256(path.name.encode())))


@mutation(75, PLAIN + ENDORSED + REPLIED)
def passport_file(case, random, _):
    damage(random.choice(files_in(case.passport)), random)


@mutation(30, SYSTEMS)
def system_file(case, random, _):
    damage(random.choice(files_in(case.model) + files_in(case.root / "writer")), random)


@mutation(14, ["v1/minimal", "v1/every-kind"])
def model_file(case, random, _):
    own = set(files_in(case.model)) - set(files_in(case.passport))
    damage(random.choice(sorted(own)), random)


@mutation(6, ["v1/one-file"])
def segment(case, random, _):
    case.model.write_bytes(flipped(case.model.read_bytes(), random))


# attest reads the objects of other releases too, as baselines. That is no matter of authenticity.
@mutation(30, ["v1-log/withdrawn"])
def log_file(case, random, _):
    others = {path for path in files_in(case.root / "log") if path.name.startswith("9f80")}
    damage(path := random.choice(sorted(set(files_in(case.root / "log")) - others)), random)
    if path.parent.name == "cosigned" and not path.exists():
        # To demand a cosignature is a matter of policy, and the page has none.
        policy = case.root / "policy.toml"
        policy.write_text(policy.read_text().replace('cosigners = ["auditor.pub"]', ""))


ADDED = [
    ("extra.bin", b"x"),
    ("logs/later.txt", b"x"),
    ("Config.json", b"{}"),
    (".DS_Store", DS_STORE),
    ("passport/._SHA256SUMS", APPLE_DOUBLE[:4] + bytes(40)),
    (".DS_Store", b"\x80\x04N."),
    (".git/hooks/model.pkl", b"\x80\x04N."),
    ("._model.onnx", APPLE_DOUBLE),
    ("__pycache__/x.pyc", b"x"),
    (".passport-old/model.pkl", b"\x80\x04N."),
    ("passport/.DS_Store", DS_STORE),
    ("passport/records/.DS_Store", b"\x80\x04N."),
    ("passport/model.pkl", b"\x80\x04N."),
    (f"passport/records/{sha256(b'old')}", b"old"),
    (f"passport/evidence/{sha256(b'old')}", b"new"),
    (f"passport/attachments/{sha256(b'PK')}", b"PK"),
    (f"passport/endorsements/{sha256(b'')}/{BUNDLE}", b"{}"),
]


@mutation(len(ADDED), ["v1/every-kind"])
def added_file(case, _, turn):
    name, data = ADDED[turn]
    (case.model / name).parent.mkdir(parents=True, exist_ok=True)
    (case.model / name).write_bytes(data)


@mutation(16, ENDORSED + REPLIED + SYSTEMS)
def endorsement_folder(case, random, turn):
    folder = random.choice(sorted(case.model.glob("**/endorsements/*")))
    if turn % 2:
        shutil.rmtree(folder)
    else:
        other = random.choice(sorted(ROOT.glob("tests/vectors/v1/**/endorsements/*")))
        shutil.copytree(other, folder.with_name(other.name), dirs_exist_ok=True)


def mirrored(signature):
    """The other ECDSA signature of the same message, which anyone can make."""
    r, s = utils.decode_dss_signature(signature)
    return utils.encode_dss_signature(r, ec.SECP256R1().group_order - s)


def recoded(holder, field, change):
    holder[field] = base64.b64encode(change(base64.b64decode(holder[field]))).decode()


@mutation(54, ["v1/minimal", *ENDORSED])
def bundle_field(case, random, turn):
    path = random.choice(files_in(case.passport, BUNDLE))
    bundle = json.loads(path.read_text())
    envelope, material = bundle["dsseEnvelope"], bundle["verificationMaterial"]
    (signature,) = envelope["signatures"]
    anywhere = random.choice([bundle, envelope, material, signature, material["publicKey"]])
    edits = [
        lambda: None,
        lambda: anywhere.update(more=1),
        lambda: anywhere.pop(random.choice(sorted(anywhere))),
        lambda: anywhere.update(
            {random.choice(sorted(anywhere)): random.choice([None, 1, [], ""])}
        ),
        lambda: anywhere.update({f"TWICE{key}": anywhere[key] for key in sorted(anywhere)[:1]}),
        lambda: envelope.update(TWICEpayload="e30="),
        lambda: envelope["signatures"].append(signature),
        lambda: envelope.update(payloadType="application/json"),
        lambda: envelope.update(payload=envelope["payload"] + "\n"),
        lambda: signature.update(sig=signature["sig"].rstrip("=").replace("/", "_")),
        lambda: signature.update(keyid="any"),
        lambda: material["publicKey"].update(hint=sha256(b"")),
        lambda: material.update(certificate={"rawBytes": "AAAA"}),
        lambda: recoded(signature, "sig", mirrored),
        lambda: recoded(signature, "sig", lambda data: data + b"\0"),
        lambda: recoded(signature, "sig", lambda data: flipped(data, random)),
        lambda: recoded(envelope, "payload", lambda data: flipped(data, random)),
        lambda: recoded(envelope, "payload", lambda data: data + b" "),
    ]
    in_turn(edits, turn)()
    path.write_text(json.dumps(bundle, indent=random.choice([None, 1])).replace('"TWICE', '"'))


def signed(statement):
    """A bundle by `KEY`, and the digest of its payload."""
    payload = json.dumps(statement).replace('"TWICE', '"').encode()
    kind = "application/vnd.in-toto+json"
    signature = KEY.sign(b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload))
    bundle = {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {"publicKey": {"hint": fingerprint(KEY.public_key())}},
        "dsseEnvelope": {
            "payload": base64.b64encode(payload).decode(),
            "payloadType": kind,
            "signatures": [{"sig": base64.b64encode(signature).decode()}],
        },
    }
    return json.dumps(bundle), sha256(payload)


def payload_of(passport):
    return base64.b64decode(json.loads((passport / BUNDLE).read_text())["dsseEnvelope"]["payload"])


PAIRED = {"baseline": sha256(b""), "task": "a", "items": 1, "fixed": 0}


@mutation(56, PLAIN[:2] + PLAIN[3:])
def signed_again(case, random, turn):
    """A signer whom the verifier trusts writes something that attest never would."""
    statement = json.loads(payload_of(case.passport))
    predicate, (subject,) = statement["predicate"], statement["subject"]
    entry = random.choice(predicate["evidence"])
    anywhere = random.choice([statement, predicate, predicate["release"], entry, subject])

    def relist(change):
        listing = change((case.passport / "SHA256SUMS").read_bytes())
        (case.passport / "SHA256SUMS").write_bytes(listing)
        subject["digest"]["sha256"] = sha256(listing)

    def attach(data):
        (case.passport / "attachments" / sha256(data)).write_bytes(data)
        return sha256(data)

    edits = [
        lambda: None,
        lambda: anywhere.update(more=1),
        lambda: anywhere.pop(random.choice(sorted(anywhere))),
        lambda: anywhere.update({random.choice(sorted(anywhere)): random.choice([None, [], {}])}),
        lambda: anywhere.update({f"TWICE{key}": anywhere[key] for key in sorted(anywhere)[:1]}),
        lambda: statement.update(predicateType="urn:attest:passport:v2"),
        lambda: statement["subject"].append(subject),
        lambda: subject.update(name="passport"),
        lambda: predicate.update(signed_at=random.choice(["2026-02-30T00:00:00Z", "2026-01-01"])),
        lambda: predicate.update(signed_at="2026-12-01T00:00:00"),
        lambda: predicate.update(shape={"file": "folder", "folder": "file"}[predicate["shape"]]),
        lambda: predicate.update(carried=[{"digest": sha256(b""), "by_releaser": True}]),
        lambda: predicate.update(baseline=random.choice(["none", sha256(b"")])),
        lambda: predicate["release"].update(name="\ud800"),
        lambda: predicate["attachments"].update(files=attach(b'{"sizes":[1],"types":["data"]}')),
        lambda: predicate["attachments"].update(hash_states=attach(b'{"version":2}')),
        lambda: entry.update(samples=5.0),
        lambda: entry.update(paired=[{**PAIRED, "broken": random.choice([0, 2])}]),
        lambda: predicate.update(earlier=[random.choice([attach(b"old"), sha256(b"")])]),
        lambda: entry.update(run=attach(b"{}")),
        lambda: entry.update(original=sha256(b""), private=random.choice([True, False])),
        lambda: relist(lambda data: data.replace(b"  ", b"  ../")),
        lambda: relist(lambda data: data.replace(b"  ", b" *")),
        lambda: relist(lambda data: data.replace(b"\n", b"\r\n")),
        lambda: relist(lambda data: b"".join(reversed(data.splitlines(keepends=True)))),
        lambda: relist(lambda data: data[:-1]),
        lambda: relist(lambda data: b"\\" + data),
        lambda: relist(lambda data: b""),
    ]
    in_turn(edits, turn)()
    (case.passport / BUNDLE).write_text(signed(statement)[0])
    case.key.write_bytes(public_pem(KEY.public_key()))


REFUSAL = {"person": "A", "role": "Auditor", "reason": "No"}
INCIDENT = {
    "step": "record",
    "title": "A",
    "category": "health",
    "aware": "2026-12-01",
    "regimes": ["article-73"],
}
FINDING = {"step": "raise", "person": "A", "text": "Why?"}
STRANGERS = [
    {"incident": INCIDENT},
    {"incident": {**INCIDENT, "regimes": []}},
    {"incident": {**INCIDENT, "of": sha256(b"")}},
    {"incident": {**INCIDENT, "aware": "1969-12-31"}},
    {"incident": {**INCIDENT, "resolved": "2026-12-02"}},
    {"incident": {**INCIDENT, "details": ["harm"]}},
    {"incident": {"step": "update", "of": sha256(b"")}},
    {"incident": {"step": "final", "of": sha256(b"")}},
    {"finding": FINDING},
    {"finding": {**FINDING, "step": "close"}},
    {"finding": {**FINDING, "step": "reopen", "of": sha256(b"")}},
    {"review": {"person": "A", "role": "B", "name": "c.md", "document": sha256(b"")}},
    {"refusal": REFUSAL, "signed_at": "0000-01-01T00:00:00Z"},
    {"refusal": REFUSAL, "signed_at": "2016-12-31T23:59:60Z"},
    {"refusal": REFUSAL, "signed_at": "9999-12-31T23:59:59-23:00"},
    {"refusal": REFUSAL},
    {"withdrawal": {"reason": "No"}},
    {"lift": {"refusal": sha256(b"")}},
    {"sign_off": {"person": "A", "role": "Auditor", "scope": "All"}},
    {},
    {"refusal": REFUSAL, "withdrawal": {"reason": "No"}},
    {"refusal": REFUSAL, "after": [sha256(b"")]},
    {"refusal": REFUSAL, "supersedes": [sha256(b"")]},
    {"refusal": {**REFUSAL, "reason": " "}},
    {"refusal": {**REFUSAL, "reason": "\x85"}},
    {"recall": {"reason": "No"}},
    {"evidence": [{"file": "a", "kind": "sbom", "record": sha256(b""), "original": sha256(b"")}]},
]


def endorse(passport, fields):
    """Adds an endorsement by `KEY`, and gives its digest."""
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": "passport", "digest": {"sha256": sha256(payload_of(passport))}}],
        "predicateType": "urn:attest:endorsement:v1",
        "predicate": {"signed_at": "2026-12-30T00:00:00Z", "tool": "test", "nonce": "0", **fields},
    }
    bundle, digest = signed(statement)
    (passport / "endorsements" / digest).mkdir(parents=True)
    (passport / "endorsements" / digest / BUNDLE).write_text(bundle)
    return digest


@mutation(len(STRANGERS), PLAIN + ENDORSED)
def strangers_endorsement(case, _, turn):
    endorse(case.passport, STRANGERS[turn])


def members_of(passport):
    return [
        (f"passport/{path.relative_to(passport)}", path.read_bytes()) for path in files_in(passport)
    ]


@mutation(24, ["v1/minimal", "v1-7ec5300/refusal"])
def zip_shape(case, random, turn):
    members = members_of(case.passport)
    name, data = random.choice(members)
    rest = [member for member in members if member[0] != name]
    shapes = [
        members,
        random.sample(members, len(members)),
        [(name.removeprefix("passport/"), data) for name, data in members],
        [("passport/", b""), ("passport/records/", b""), *members],
        [*members, ("__MACOSX/passport/._SHA256SUMS", APPLE_DOUBLE)],
        [(name, b"other"), *members],
        [*members, (name, b"other")],
        [*members, (name.removeprefix("passport/"), b"other")],
        [*members, ("passport/../model.pkl", b"x")],
        [*rest, (name.replace("/", "\\"), data)],
        [*rest, (name.upper(), data)],
        [*rest, (f"{name}/", data)],
    ]
    method = random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    case.send("passport.zip", archive(in_turn(shapes, turn), method, random.choice([b"", b"Hi"])))


@mutation(7, ["v1-7ec5300/refusal"], refusable=True)
def zip_trick(case, _, turn):
    """Archives that different programs read differently, most of them hiding the refusal."""
    members = members_of(case.passport)
    whole = archive(members)
    clean = archive([member for member in members if "endorsements" not in member[0]])
    (name, data), *rest = members
    link, alias = zipfile.ZipInfo(name), zipfile.ZipInfo("passport/other")
    link.external_attr = 0o120777 << 16
    path = b"\1" + struct.pack("<I", zlib.crc32(b"passport/other")) + name.encode()
    alias.extra = struct.pack("<HH", 0x7075, len(path)) + path
    tricks = [
        whole + clean,
        whole + b"more",
        archive(members, comment=clean),
        whole[:-14] + struct.pack("<HH", 1, 1) + whole[-10:],
        whole.replace(b"endorsements", b"endorsementz", 1),
        archive([(link, data), *rest]),
        archive([(alias, data), *rest]),
    ]
    case.send("passport.zip", tricks[turn])


@mutation(40, ["v1/minimal", "v1-7ec5300/refusal"], refusable=True)
def zip_bit(case, random, turn):
    data = archive(members_of(case.passport))
    case.send("passport.zip", flipped(data, random, data.index(b"PK\1\2") if turn % 2 else 0))


def sealed_and_not(case):
    data = (case.root / "report.pdf").read_bytes()
    return data, data[: data.index(b"%%EOF") + len(b"%%EOF\n")]


@mutation(30, PDF)
def sealed_bit(case, random, turn):
    data, unsealed = sealed_and_not(case)
    case.send("report.pdf", flipped(data, random, len(unsealed) if turn % 2 else 0))


@mutation(30, PDF, refusable=True)
def seal_digit(case, random, _):
    """The signature itself is the one part of the file that it does not cover."""
    data, _ = sealed_and_not(case)
    at = data.index(b"/Contents <") + len(b"/Contents <") + random.randrange(1700)
    digit = random.choice([one for one in b"0123456789ABCDEF" if one != data[at]])
    case.send("report.pdf", data[:at] + bytes([digit]) + data[at + 1 :])


@mutation(20, PDF, refusable=True)
def unsealed_bit(case, random, _):
    case.send("report.pdf", flipped(sealed_and_not(case)[1], random))


def specification(writer, name, data, description=""):
    text, stream = generic.TextStringObject, generic.StreamObject(stream_data=data)
    place = generic.DictionaryObject({generic.NameObject("/F"): writer.add_object(stream)})
    fields = {"/F": text(name), "/Desc": text(description), "/EF": place}
    named = {generic.NameObject(key): value for key, value in fields.items()}
    return writer.add_object(generic.DictionaryObject(named))


def attach(name, *details):
    def change(writer):
        tree = writer.root["/Names"]["/EmbeddedFiles"]
        file = specification(writer, name, *details)
        tree["/Names"].extend([generic.TextStringObject(name), file])
        writer.update_container(tree)

    return change


def reviewed(*arguments):
    """pyHanko starts an event loop, and Playwright has one running in this thread."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(test_seal.reviewed, *arguments).result()


def carried_by(*attachments, pinned=None):
    """`pinned` is a second passport, attached to the page."""
    writer, output = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    for name, data in attachments:
        writer.add_attachment(name, data)
    writer.write(output)

    def pin(update):
        page, name = update.root["/Pages"]["/Kids"][0], generic.NameObject
        note = {name("/Subtype"): name("/FileAttachment")}
        note[name("/FS")] = specification(update, "passport.zip", pinned)
        page[name("/Annots")] = generic.ArrayObject([generic.DictionaryObject(note)])
        update.update_container(page)

    return amended(output.getvalue(), pin) if pinned else output.getvalue()


def shadowed(data):
    """An empty tree of names comes before the real one, in as many bytes as it replaces."""
    assert b"/Type /Catalog" in data
    return data.replace(b"/Type /Catalog", b"/Names <<  >> ")


@mutation(25, PDF)
def pdf_edit(case, random, turn):
    data, unsealed = sealed_and_not(case)
    (passport,) = pypdf.PdfReader(io.BytesIO(data)).attachments["passport.zip"]
    other = archive(members_of(ROOT / "tests/vectors/v1/minimal/model/passport"))
    place = "An original. Its place in the passport: "
    edits = [
        lambda: unsealed,
        lambda: data[: random.randrange(len(data))],
        lambda: data + b"9 0 obj null endobj\n" + data[-30:],
        lambda: b"\n" + data,
        lambda: amended(data, paint),
        lambda: amended(data, hide_seal),
        lambda: amended(data, swap_passport),
        lambda: amended(data, attach("notes.txt", b"x")),
        lambda: reviewed(amended(data, paint)),
        lambda: reviewed(data, 0, (40, 600, 550, 800)),
        lambda: resaved(data),
        lambda: resaved(unsealed),
        lambda: amended(unsealed, paint),
        lambda: seal(amended(unsealed, paint), KEY),
        lambda: amended(unsealed, attach("passport.zip", other)),
        lambda: amended(unsealed, attach("E9.json", b"x", f"{place}evidence/{sha256(b'')}")),
        lambda: amended(unsealed, attach("E9.json", b"x", f"{place}SHA256SUMS")),
        lambda: amended(unsealed, attach("notes.txt", b"x")),
        lambda: carried_by(("passport.zip", passport)),
        lambda: carried_by(("passport.zip", passport), ("passport.zip", passport)),
        lambda: carried_by(("passport.zip", other)),
        lambda: carried_by(),
        lambda: carried_by(("passport.zip", passport), pinned=other),
        lambda: shadowed(carried_by(("passport.zip", passport))),
        lambda: carried_by(("passport.zip", passport), ("Passport.zip", other)),
    ]
    case.send("report.pdf", edits[turn]())
