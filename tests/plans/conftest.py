import pytest

from tests.signing.standins import TimestampAuthority


@pytest.fixture
def tsa(tmp_path):
    with TimestampAuthority(tmp_path / "tsa") as authority:
        yield authority
