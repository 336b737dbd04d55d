"""The small verifier: part of the same source, which runs without the rest or its packages."""

import importlib
import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

import attest
from attest.cli.main import COMMANDS
from attest.core.common.optional import VERIFIER_EXTRAS, needs
from tests.support import ROOT, Ran, cli

SMALL = tomllib.loads((ROOT / "distributions/verify/pyproject.toml").read_text())
SHIP = SMALL["tool"]["hatch"]["build"]["hooks"]["custom"]["ship"]
WHOLE = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VECTORS = ROOT / "tests/vectors"
# Whatever the test environment has, only the verifier's own dependencies can be imported.
ONLY_ITS_PACKAGES = """
import sys
OWN = {
    "attest", "backports", "cryptography", "_cffi_backend", "packageurl", "rfc8785",
    "pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection",
}
class Absent:
    def find_spec(self, name, path=None, target=None):
        top = name.partition(".")[0]
        if top not in OWN and top not in sys.stdlib_module_names and not top.startswith("_"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
sys.meta_path.insert(0, Absent())
sys.path.insert(0, sys.argv.pop(1))
"""
MAIN = "from attest.cli.process import run; run()"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Runs Python code with just the files that the verifier ships."""
    site = tmp_path_factory.mktemp("site")
    for name in SHIP:
        source, target = ROOT / "attest" / name, site / "attest" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)

    def run(*args, cwd, code=MAIN):
        argv = [sys.executable, "-c", ONLY_ITS_PACKAGES + code, site, *map(str, args)]
        done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


def vector(name):
    release, case = name.split("/")
    index = json.loads((VECTORS / release / "index.json").read_text())
    return VECTORS / name, index[case]["arguments"]


@pytest.mark.parametrize(
    "name",
    [
        *(f"v1-7ec5300/{case}" for case in ("every-kind", "run", "parent", "regression")),
        *("v1-7ec5300/allowed-import", "v1/every-kind", "v1/changed-weight"),
    ],
)
def test_it_prints_what_the_whole_of_attest_prints(small, name, monkeypatch):
    folder, arguments = vector(name)
    monkeypatch.chdir(folder)
    ours, whole = (
        small("verify", *arguments, "--json", cwd=folder),
        cli("verify", *arguments, "--json"),
    )
    assert (ours.code, ours.json) == (whole.code, whole.json)


def test_it_shows_lists_and_writes_receipts(small, ws):
    sbom = ROOT / "tests/readers/fixtures/cyclonedx/requirements.cdx.json"
    ws.sign("--scan", "--no-reward-training", evidence=[sbom])
    package = json.loads(sbom.read_text())["components"][0]["name"]
    assert small("show", "model", cwd=ws.root).code == 0
    found = small("status", ".", "--key", ws.pub, "--package", package, "--json", cwd=ws.root)
    assert [row["match"] for row in found.json["releases"]] == ["yes"]
    receipt = ("--receipt", "receipt.json", "--receipt-key", ws.key)
    assert small("verify", "model", "--key", ws.pub, *receipt, cwd=ws.root).code == 0
    assert (ws.root / "receipt.json").exists()


def test_a_package_list_that_it_cannot_read_is_unknown_and_never_a_no(small, ws):
    sbom = ROOT / "tests/readers/fixtures/cyclonedx/requirements.cdx.xml"
    ws.sign("--scan", "--no-reward-training", evidence=[sbom])
    ran = small("status", ".", "--key", ws.pub, "--package", "absent", "--json", cwd=ws.root)
    assert [row["match"] for row in ran.json["releases"]] == ["unknown"]
    assert "defusedxml" in ran.out and "verify[xml]" in ran.out


@pytest.mark.parametrize(
    ("name", "extra"),
    [("v1/keyless", "keyless"), ("v1/timestamped", "timestamps"), ("v1-7ec5300/seal", "pdf")],
)
def test_what_needs_an_extra_is_exit_2_and_names_it(small, name, extra):
    folder, arguments = vector(name)
    ran = small("verify", *arguments, "--json", cwd=folder)
    assert (ran.code, ran.codes) == (2, ["missing-dependency"])
    assert f"pip install './distributions/verify[{extra}]'" in ran.out


def test_a_url_names_the_extra_for_stores(small, ws):
    ran = small("verify", "s3://bucket/model", "--key", ws.pub, cwd=ws.root)
    assert ran.code == 2 and "./distributions/verify[stores]" in ran.err


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"verify", "show", "status"}))
def test_every_other_command_is_exit_2_and_says_what_to_install(small, command, tmp_path):
    ran = small(command, cwd=tmp_path)
    assert ran.code == 2 and "whole of attest" in ran.err
    assert "`pip uninstall -y attest-verify && pip install .`" in ran.err


def test_in_python_it_verifies_and_says_what_else_needs(small, ws):
    ws.sign()
    code = """
import inspect, attest
inspect.getmembers(attest)
print(attest.verify("model", key="release.pub").decision)
try:
    attest.sign
except attest.InputError as error:
    print(error.reasons[0].code)
"""
    assert small(cwd=ws.root, code=code).out.split() == ["allowed", "missing-dependency"]


def test_it_has_this_version_and_these_bounds_and_names_no_other_attest():
    project = SMALL["project"]
    extras = project["optional-dependencies"]
    assert project["version"] == attest.__version__ and extras.keys() == set(VERIFIER_EXTRAS)
    assert project["scripts"] == WHOLE["scripts"]
    own = {*project["dependencies"], *(line for group in extras.values() for line in group)}
    groups = (WHOLE["dependencies"], *WHOLE["optional-dependencies"].values())
    whole = {line for group in groups for line in group}
    assert own <= whole
    assert not any(Requirement(line).name.startswith("attest") for line in own)
    assert project["name"] not in {Requirement(line).name for line in whole}


def test_nothing_that_it_ships_writes_toml():
    shipped = [ROOT / "attest" / name for name in SHIP]
    modules = [
        file for path in shipped for file in (path, *path.rglob("*")) if file.suffix == ".py"
    ]
    assert [file for file in modules if "tomlkit" in file.read_text("utf-8")] == []


def test_the_whole_of_attest_does_not_blame_a_broken_import_on_the_verifier():
    with pytest.raises(ImportError, match=r"attest\.absent"), needs("attest sign"):
        importlib.import_module("attest.absent")
