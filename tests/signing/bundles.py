"""Making, reading and editing bundles, and running other programs on them."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager

from tests.support import Ran, cli, scan, tool


def bundle_path(ws):
    return ws.passport / "passport.sigstore.json"


def read(path):
    return json.loads(path.read_text())


def statement(path):
    return json.loads(base64.b64decode(read(path)["dsseEnvelope"]["payload"]))


@contextmanager
def editing(path):
    bundle = read(path)
    yield bundle
    path.write_text(json.dumps(bundle))


def b64(data):
    return base64.b64encode(data).decode()


def timestamp_list(bundle):
    return bundle["verificationMaterial"]["timestampVerificationData"]["rfc3161Timestamps"]


def sign_as(ws, *flags, expect=0):
    """Sign with passing evidence, where `flags` say who signs."""
    evidence = ["--evidence", ws.evidence(scan()), "--no-reward-training"]
    ran = cli("sign", ws.model, *evidence, *flags)
    assert ran.code == expect, ran.text
    return ran


def run(program, *args, home, **env):
    """Run an outside program, which keeps whatever it caches under `home`."""
    env = {**os.environ, "HOME": str(home), **env}
    done = subprocess.run(
        [tool(program), *map(str, args)],
        capture_output=True,
        text=True,
        env=env,
        stdin=subprocess.DEVNULL,
    )
    return Ran(done.returncode, done.stdout, done.stderr)
