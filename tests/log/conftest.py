import pytest

from tests.log.builders import ReleaseLog
from tests.stores.fixtures import *  # noqa: F403


@pytest.fixture
def log(ws):
    return ReleaseLog(ws)
