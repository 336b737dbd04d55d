"""The parts of `readers` and `signing` that the small verifier uses, without its extras."""

import subprocess
import sys

import pytest

from tests.support import ROOT

ABSENT = (
    *("yaml", "lz4", "defusedxml", "nacl", "asn1crypto", "sigstore", "rfc3161_client", "pkcs11"),
    "attest.scanning",
)
SCRIPT = """
import sys
sys.modules.update(dict.fromkeys({absent!r}))
from pathlib import Path
import attest.cli.options, attest.operations.receipt, attest.operations.status
from attest.core.common.errors import InputError
from attest.readers.inventory import read_inventory
from attest.readers.report_file import ReportFile
from attest.signing.choosing import SigningOptions, open_key, open_signer
try:
    {call}
except InputError as error:
    print(error.reasons[0].code, error.reasons[0].remedy)
"""
BOM = b'<bom xmlns="http://cyclonedx.org/schema/bom/1.6"/>'
LABEL = "ENCRYPTED SIGSTORE PRIVATE KEY"
COSIGN_KEY = f"-----BEGIN {LABEL}-----\nAAAA\n-----END {LABEL}-----\n"


@pytest.mark.parametrize(
    ("call", "install"),
    [
        (f"read_inventory(ReportFile(Path('bom.xml'), {BOM!r}))", "verify[xml]"),
        ("open_signer(SigningOptions(key='unread.key', tsa='unused'))", "verify[timestamps]"),
        ("open_signer(SigningOptions(sigstore=True))", "verify[keyless]"),
        ("open_key('pkcs11:token=a')", ".[pkcs11]"),
        (f"open_key({COSIGN_KEY!r}, 'password')", " pip install .`"),
    ],
    ids=["xml", "timestamps", "keyless", "pkcs11", "cosign"],
)
def test_an_absent_package_is_an_error_that_says_what_to_install(call, install):
    argv = [sys.executable, "-c", SCRIPT.format(absent=ABSENT, call=call)]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.startswith("missing-dependency"), done.stderr
    assert install in done.stdout
