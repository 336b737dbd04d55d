"""Files to scan, and stand-in scanners. No pickle here is ever loaded."""

import io
import json
import pickle
import zipfile

from tests.support import cli

PLAIN = pickle.dumps({"weights": [1.0, 2.0]})

# Enough of picklescan to be driven. `body` runs for each pickle, with `data` and `label`.
_STAND_IN = """
import json, os, time
from types import SimpleNamespace as Bag

ScanResult = Bag
SYSTEM = Bag(module="os", name="system", safety=Bag(value="dangerous"))

def scan_pickle_bytes(stream, label, **options):
    data = stream.read()
    found = [SYSTEM] if b"system" in data else []
    {body}
    return Bag(globals=found, scan_err=False, scanned_files=1)
"""


def swap_scanner(ws, monkeypatch, body, folder="site"):
    ws.write(f"{folder}/picklescan/__init__.py", "")
    ws.write(f"{folder}/picklescan/scanner.py", _STAND_IN.format(body=body))
    ws.write(
        f"{folder}/picklescan/relaxed_zipfile.py", "from zipfile import ZipFile as RelaxedZipFile"
    )
    monkeypatch.syspath_prepend(ws.root / folder)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def scan(ws, *flags, model=None):
    """The item that `attest scan` prints. It writes `scan.json` in the workspace."""
    ran = cli("scan", model or ws.model, "--out", ws.root / "scan.json", "--json", *flags)
    (item,) = ran.json["evidence"]
    assert ran.code == (item["verdict"] != "pass"), ran.text
    return item


def record(ws):
    return json.loads((ws.root / "scan.json").read_text())


def flagged(ws):
    return {found["path"] for found in record(ws)["findings"] if found["severity"] == "critical"}
