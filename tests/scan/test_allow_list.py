"""The list of ordinary imports, held against models that scripts/allow_list.py saved."""

import argparse
import fnmatch
import importlib
import io
import lzma
import sys
import tarfile
from pathlib import Path

import pytest

from attest.core.evidence.kinds.model_scan import allowed_names
from attest.core.evidence.kinds.model_scan.imports import is_allowed, is_dangerous
from scripts import allow_list
from tests.scan.examining import look, objections
from tests.support import package

LISTED = allow_list.rows(allowed_names.NAMES)


def test_every_default_estimator_and_every_other_ordinary_object_passes():
    packed = lzma.decompress(Path(__file__).with_name("ordinary_models.tar.xz").read_bytes())
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        seen = {one.name: look(archive.extractfile(one).read(), one.name) for one in archive}
    assert {name: found for name, one in seen.items() if (found := objections(one))} == {}
    estimators = fnmatch.filter(seen, "default_estimators/*.joblib")
    assert len(estimators) > 200
    for name in estimators:
        assert any(one.endswith(f":{Path(name).stem}") for one in seen[name].imports)


def test_the_list_holds_exact_pairs_and_nothing_that_the_review_excluded():
    assert all(name.partition(":")[2].isidentifier() for name in LISTED)
    assert not [name for name in LISTED if is_dangerous(name) or allow_list.is_excluded(name)]
    assert allow_list.rows(allow_list.SINGLE + allow_list.OLDER.lstrip()) <= LISTED


@pytest.mark.parametrize(
    "name",
    [
        "posix:system",
        "marshal:loads",
        "importlib:import_module",
        "joblib:load",
        "dill._dill:_create_function",
        "builtins:eval.__call__",
        "sklearn:os.getcwd",
        "numpy.testing._private.utils:runstring",
        "argparse:Namespace.__init__.__globals__",
    ],
)
def test_dangerous_names(name):
    assert is_dangerous(name) and not is_allowed(name)


@pytest.mark.parametrize(
    "name", ["myproject.net:Net", "osprey:Model", "builtins:getattr", "numpy:ndarray.tofile", ""]
)
def test_other_names_are_left_to_the_policy(name):
    assert not is_dangerous(name) and not is_allowed(name)


class Opens:
    def __init__(self, path=None):
        Path(path).unlink()


class Imports:
    def __init__(self):
        self.plugin = "json"

    def __setstate__(self, state):
        importlib.import_module(state["plugin"])


class Picks:
    def __init__(self):
        self.size, self.names, self.method = 1, ["size"], "__str__"

    @property
    def values(self):
        return [getattr(self, name) for name in self.names]

    def predict(self, _):
        return getattr(self, self.method)()


@pytest.mark.skipif(sys.platform != "linux", reason="The probes fork, and watch with inotify.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Opens, {("", "opens")}),
        (Imports, {("plugin", "imports")}),
        (Picks, {("names", "picks"), ("method", "picks"), ("method", "calls")}),
        (argparse.Namespace, set()),
    ],
)
def test_the_probes_see_what_a_constructor_or_a_state_does(kind, expected):
    probes = package("scripts.allow_list_probes")
    forms = probes.saved_forms([] if kind is Opens else [kind()])
    assert probes.probe(kind, probes.forms_of(kind, forms), [1]) == expected
