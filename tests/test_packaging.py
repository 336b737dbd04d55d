"""What we tell people to install can be installed, at versions that we have chosen."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import attest
import attest.instruments
from tests.support import ROOT, package, tool

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
EXTRAS = PROJECT["optional-dependencies"]
REQUIRED = [
    requirement
    for group in (PROJECT["dependencies"], *EXTRAS.values())
    for requirement in map(Requirement, group)
    if requirement.name != PROJECT["name"]
]
PINS = [
    Requirement(line)
    for line in (ROOT / "constraints.txt").read_text().splitlines()
    if not line.startswith("#")
]
# With an extra, or after `install`. Neither name on PyPI is ours.
BY_NAME = re.compile(r"attest[-_]passport\[|pipx? install\s+(-\S+\s+)*['\"]?attest\b")


def what_users_read():
    yield from (*ROOT.glob("*.md"), ROOT / "action.yml", ROOT / "Makefile")
    for folder in (
        "attest",
        "benchmarks",
        "distributions",
        "docs",
        "examples",
        "report_templates",
        "scripts",
    ):
        files = (path for path in (ROOT / folder).rglob("*") if path.is_file())
        yield from (path for path in files if path.suffix not in (".png", ".pyc"))


def test_nothing_says_to_install_attest_by_a_name_that_is_not_published():
    assert BY_NAME.search("pip install -U 'attest-passport'")
    assert not BY_NAME.search("pip install '.[scan]'  # in a clone of attest")
    said = [path for path in what_users_read() if BY_NAME.search(path.read_text("utf-8"))]
    assert [str(path.relative_to(ROOT)) for path in said] == []


def test_every_extra_that_the_docs_name_exists():
    text = "".join(path.read_text("utf-8") for path in what_users_read())
    named = ",".join(re.findall(r"install '\.\[([\w,-]+)\]'", text)).split(",")
    assert "scan" in named and set(named) <= EXTRAS.keys()


def test_every_dependency_has_a_lower_bound():
    every = [*REQUIRED, *map(Requirement, PYPROJECT["build-system"]["requires"])]
    assert [r.name for r in every if not {s.operator for s in r.specifier} & {">=", "=="}] == []


def test_a_constraint_is_one_public_version_and_names_no_place():
    for pin in PINS:
        (version,) = pin.specifier
        assert version.operator == "==" and "+" not in version.version, pin
        assert not pin.url and not pin.extras, pin
    assert "/" not in (ROOT / "constraints.txt").read_text()


def test_the_constraints_pin_every_dependency_but_torch_within_its_bounds():
    for requirement in REQUIRED:
        name = canonicalize_name(requirement.name)
        pinned = [s.version for pin in PINS if pin.name == name for s in pin.specifier]
        assert bool(pinned) == (name != "torch"), f"{name}: run `make constraints`"
        assert all(version in requirement.specifier for version in pinned), name


@pytest.mark.parametrize("need", [package, tool])
def test_what_is_missing_skips_a_test_except_in_ci_where_it_fails(need, monkeypatch):
    outcomes = (pytest.skip.Exception, pytest.fail.Exception)
    for required, expected in zip(("", "1"), outcomes, strict=True):
        monkeypatch.setenv("ATTEST_REQUIRE_TOOLS", required)
        with pytest.raises(outcomes, match="is not installed") as stopped:
            need("not_installed_anywhere")
        assert stopped.type is expected


def test_no_test_skips_a_missing_package_by_itself():
    call = re.compile(r"\bimportorskip\(")
    found = [path for path in (ROOT / "tests").rglob("*.py") if call.search(path.read_text())]
    assert found == [], "use package() from tests/support.py"


@pytest.mark.parametrize("module", [attest, attest.instruments], ids=lambda one: one.__name__)
def test_type_checkers_see_the_public_names_where_they_are(module):
    stub = Path(module.__file__).with_suffix(".pyi").read_text()
    homes = {name: home for home, name in re.findall(r"from \.(\S+) import (\w+)", stub)}
    homes.pop("__version__", None)
    assert homes == module._PUBLIC
    assert all(getattr(module, name) is not None for name in dir(module))
    assert not hasattr(module, "no_such_name")
