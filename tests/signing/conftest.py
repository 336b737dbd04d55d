import pytest

from tests.signing.standins import TimestampAuthority
from tests.signing.standins_sigstore import Sigstore

_CREDENTIALS = ("SIGSTORE_ID_TOKEN", "GITHUB_ACTIONS", "BUILDKITE", "GITLAB_CI", "CIRCLECI", "CI")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """How long a busy timestamp authority would have been waited for."""
    asked = []
    monkeypatch.setattr("attest.sources.retries.sleep", asked.append)
    return asked


@pytest.fixture
def tsa(tmp_path):
    with TimestampAuthority(tmp_path / "tsa") as authority:
        yield authority


@pytest.fixture
def loopback_only(monkeypatch):
    """Neither the credentials of the machine nor the public Sigstore are ever asked."""
    for name in _CREDENTIALS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("id._internal.oidc.ambient.detect_gcp", lambda audience: None)
    monkeypatch.setattr(
        "sigstore.models.ClientTrustConfig.production",
        lambda: pytest.fail("this would contact the public Sigstore"),
    )
    monkeypatch.setattr("webbrowser.open", lambda url: False)
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *args: None)


@pytest.fixture
def sigstore(request, tmp_path, loopback_only):
    """Rekor v1, or the version that a test gives as an indirect parameter."""
    with Sigstore(tmp_path / "sigstore", getattr(request, "param", 1)) as services:
        yield services
