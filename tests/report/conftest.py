"""A PDF takes seconds, so each of these releases is reported on once, in every format."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.report import releases
from tests.signing.conftest import loopback_only, sigstore  # noqa: F401 (fixtures)
from tests.support import Workspace


@dataclass
class Reports:
    ws: Workspace
    policy: str | None
    files: dict[str, Path]

    def text(self, ending):
        return releases.text_of(self.files[ending])


def _reports(folders, build):
    ws = Workspace(folders.mktemp(build.__name__))
    policy = build(ws)
    files = {ending: releases.written(ws, ending, policy=policy) for ending in releases.FORMATS}
    return Reports(ws, policy, files)


@pytest.fixture(scope="session")
def allowed(tmp_path_factory):
    return _reports(tmp_path_factory, releases.plain)


@pytest.fixture(scope="session")
def denied(tmp_path_factory):
    return _reports(tmp_path_factory, releases.troubled)


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    return _reports(tmp_path_factory, releases.crowded)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    return _reports(tmp_path_factory, releases.hostile)
