"""What a loader would pick up is refused in a store and by a pull, as it is on disk."""

import pytest

from tests.passport.test_copies import APPLE
from tests.passport.test_unsigned import ONNX
from tests.stores.test_pull import CARDS, contents, pull, signed, traces

DECOYS = {
    ".cache/huggingface/model.onnx": ONNX,
    "additional_chat_templates/._x.jinja": APPLE,
    "README.md": b"---\nprior: [other]\n---\n",
}


@pytest.mark.parametrize("name", DECOYS)
def test_a_pull_refuses_it_and_leaves_nothing(ws, hub, name):
    ws.write("model/README.md", "A card.")
    signed(ws)
    ran = pull(ws, hub.upload(contents(ws.model) | {name: DECOYS[name]}), policy=CARDS)
    assert ran.code == 3 and name in ran.out and not traces(ws)
