import os
import signal

import pytest
from hypothesis import settings

from tests.support import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No tool that the tests run may report home.
os.environ.update(
    PROMPTFOO_DISABLE_TELEMETRY="1",
    NO_ANALYTICS="1",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    WANDB_MODE="disabled",
)
os.environ.pop("ATTEST_KEY_PASSWORD", None)

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def data_folder(tmp_path_factory):
    """The private originals of one-file models stay out of the home of whoever runs the tests."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Each test is a machine that has seen no log yet."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path.with_name(f"{tmp_path.name}-state")))


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path)
