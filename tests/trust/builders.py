"""Named signers and their endorsements, for tests."""

from datetime import UTC, datetime, timedelta

SOON = (datetime.now(UTC) + timedelta(days=30)).replace(microsecond=0)


def signer(name, *roles, key=None):
    return f'[[signers]]\nname = "{name}"\nkey = "{key or name}.pub"\nroles = {list(roles)}\n'


def key(ws, name):
    path = ws.root / f"{name}.key"
    return path if path.exists() else ws.keypair(name)[0]


def sign_off(ws, who, person=None):
    flags = ("--sign-off", person or who, "--role", "Model risk", "--scope", "Whole release")
    ws.endorse(*flags, key=key(ws, who))


def waive(ws, reason, who="risk", **options):
    flags = ("--waive", reason, "--justification", "Stock template", "--expires", SOON.isoformat())
    return ws.endorse(*flags, key=key(ws, who), **options)


def add(ws, report, *flags, who="release", **options):
    return ws.endorse("--evidence", ws.evidence(report), *flags, key=key(ws, who), **options)


def signed_with(ws, *reports):
    """Sign a model that needs only a scan, and return its records' digests."""
    signed = ws.sign("--no-reward-training", "--json", "--force", evidence=reports).json
    return [item["canonical_sha256"] for item in signed["evidence"]]


def standings(ran):
    return [item["standing"] for item in ran.json["evidence"]]
