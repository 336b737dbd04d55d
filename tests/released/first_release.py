"""Runs attest 0.1.0 from git history, to sign passports that today's code must open."""

import subprocess

import pytest

from tests.support import ROOT, spawn

COMMIT = "4726a74"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    packed = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if packed.returncode:
        pytest.skip(f"this copy has no git history that holds {COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)

    def run(*args, cwd):
        return spawn(*args, env={"PYTHONPATH": str(folder)}, cwd=cwd)

    assert run("--version", cwd=folder.parent).out == "attest 0.1.0\n"
    return run
