"""Reading and editing the bundle of a signed workspace."""

import base64
import json
from contextlib import contextmanager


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
