"""A PDF takes seconds, so each of these releases is reported on once, in every format."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from attest.core.formats.replies import Review
from tests.report import releases
from tests.signing.conftest import loopback_only, sigstore  # noqa: F401 (fixtures)
from tests.support import Workspace


@pytest.fixture
def vouched_for(monkeypatch):
    """Take all evidence as another party's or as reviewed, to try the other rules of a grade alone.

    test_earned.py tries these two rules on real signatures.
    """

    def reviews(item, result):
        said = {"provisions": item.provisions, "points": item.points}
        return [Review(person="A", role="B", document=item.sha256, name=item.file, **said)]

    monkeypatch.setattr("attest.reporting.law.caveats.other_party", lambda item, result: "lab")
    for module in ("mapping", "technical_file"):
        monkeypatch.setattr(f"attest.reporting.law.{module}.reviews", reviews)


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
