"""One answer to "are these the same weights?" and to "does this name another model?"."""

import pytest

from attest.core.decision.model_names import names_another
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.formats.manifest import Manifest, ModelFile
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import type_from_name


def model(files, shape="folder", **signed):
    listed = {name: ModelFile(data * 64, 1, type_from_name(name)) for name, data in files.items()}
    return Inventory(Manifest(listed, shape, **signed))


OLD = {"model.safetensors": "a", "config.json": "b", "README.md": "c"}


@pytest.mark.parametrize(
    ("new", "differing"),
    [
        ({**OLD, "README.md": "d", "optimizer.pt": "e"}, []),
        ({"renamed.safetensors": "a", "config.json": "b"}, []),
        ({**OLD, "config.json": "d"}, ["config.json"]),
        # The old configuration is still there, but as a document that nothing loads.
        ({"model.safetensors": "a", "NOTICE.md": "b"}, ["config.json"]),
    ],
)
def test_only_the_content_of_files_that_decide_behaviour_counts(new, differing):
    assert model(new).differs_from(model(OLD)) == differing


def test_a_one_file_model_counts_whatever_it_is_called():
    first, second = (model({"optimizer.pt": data}, "file") for data in "ab")
    assert first.differs_from(second) == ["optimizer.pt"]


def test_names_show_flaws_only_where_the_signer_did_not_look():
    files = {"model-00001-of-00002.safetensors": "a"}
    assert not model(files).flaws
    assert [flaw.kind for flaw in model(files, examined=False).flaws] == ["missing"]


@pytest.mark.parametrize(
    ("named", "other"),
    [
        ("acme/Llama-3-1B", False),
        ("huggingface llama-3-1b", False),
        ("C:\\models\\llama-3-1b\\", False),
        ("acme/llama-31b", True),
        ("llama-3-1b/checkpoint-5", True),
    ],
)
def test_a_name_is_its_last_part_in_any_letter_case(named, other):
    report = Evaluation(model=named, producer="garak" if " " in named else "lm-eval", scores=())
    assert names_another(report, ["llama-3-1b"]) == other
