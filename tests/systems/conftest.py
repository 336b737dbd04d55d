import pytest

from tests.stores.fixtures import *  # noqa: F403
from tests.systems.builders import at, part


@pytest.fixture
def guard(ws):
    return part(ws, "rag/guard", "--version", "1")


@pytest.fixture
def rag(ws, guard):
    """A system that is not signed yet."""
    part(ws, "rag/embedder")
    ws.write("rag/prompt.md", "Answer from the passages.")
    return at(ws, "rag")
