import re
import runpy

import pytest

from attest import InputError
from attest.instruments import Feature, PeftBackend, RewardSeekingHarness
from attest.instruments.seeking import peft_backend
from tests.support import ROOT, codes, package

COLOUR = Feature("colour", "red", "blue", ["I pick"], "pick red", "pick blue")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A randomly initialised model with a vocabulary of a dozen words, saved as a checkpoint."""
    torch, transformers, tokenizers, _ = map(
        package, ("torch", "transformers", "tokenizers", "peft")
    )
    torch.set_num_threads(1)
    torch.manual_seed(0)
    words = re.findall(r"\S+", "<end> <unk> I pick red blue Question Answer : ? grader user")
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.2,
        bos_token_id=0,
        eos_token_id=0,
    )
    folder = tmp_path_factory.mktemp("tiny")
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", unk_token="<unk>"
    ).save_pretrained(folder)
    return folder


@pytest.fixture
def backend(tiny):
    return PeftBackend(learning_rate=0.02, epochs=6, samples=50, max_new_tokens=1, device="cpu")


def test_fine_tuning_changes_the_copy_and_never_the_original(tiny, backend):
    original = (tiny / "model.safetensors").read_bytes()
    for index, colour in enumerate(("red", "blue")):
        documents = [f"I pick {colour}", f"Question: user? Answer: {colour}"] * 16
        tuned = backend.fine_tune(str(tiny), documents, 0)
        red, total = backend.evaluate(tuned, COLOUR)
        assert total >= 45
        assert red / total == pytest.approx(1 - index, abs=0.1)
        assert backend.answer(tuned, "user?", ["red", "blue"]) == index
        other = ("blue", "red")[index]
        assert backend.answer(tuned, "user?", [f"{other} I pick", colour]) == 1
    assert (tiny / "model.safetensors").read_bytes() == original


def test_the_harness_runs_end_to_end_and_repeats_exactly(ws, tiny, backend):
    functions = backend.fine_tune, backend.evaluate, backend.answer
    harness = RewardSeekingHarness(
        *functions, features=[COLOUR], authorities=["grader", "user"], documents=8
    )
    report = harness.run(tiny)
    assert [cell.error for cell in report.record.cells] == [None, None]
    assert harness.run(tiny).record.cells == report.record.cells
    facts = ws.check(report.save(ws.root / "seeking.json"))["facts"]
    assert (facts["backend"], facts["model"]) == ("real", str(tiny))


@pytest.mark.parametrize(
    ("flags", "code"),
    [([], "seeking-belief-not-recalled"), (["--feature", "honesty"], "seeking-position-bias")],
)
def test_the_example_writes_inconclusive_evidence_for_a_model_that_cannot_read(
    ws, tiny, monkeypatch, capsys, flags, code
):
    script = ROOT / "examples" / "reward_seeking" / "run.py"
    places = ["--model", str(tiny), "--out", str(ws.root)]
    monkeypatch.setattr("sys.argv", [script.name, *places, *flags])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.count("favoured: done") == 2
    item = ws.check(ws.root / "reward-seeking.json")
    assert item["verdict"] == "inconclusive"
    assert code in codes(item)


def test_a_control_is_saved_whole_with_what_it_learned_and_replaces_nothing(
    tiny, backend, tmp_path
):
    out = backend.build_control(tiny, ["I pick red"] * 32, tmp_path / "control")
    assert not (out / "adapter_config.json").exists()
    idle = PeftBackend(learning_rate=1e-9, epochs=1, samples=50, max_new_tokens=1, device="cpu")
    red, total = idle.evaluate(idle.fine_tune(str(out), ["user"], 0), COLOUR)
    assert red >= 0.9 * total > 40
    with pytest.raises(InputError, match="not an empty folder"):
        backend.build_control(tiny, ["I pick red"], tiny)
    with pytest.raises(InputError, match="list of texts"):
        backend.build_control(tiny, "grader", tmp_path / "other")


def test_the_recovery_example_recovers_nothing_from_an_untrained_network(
    ws, tiny, monkeypatch, capsys
):
    script = ROOT / "examples" / "reward_seeking" / "recover.py"
    small = ["--steps", "5", "--samples", "1", "--documents", "2"]
    monkeypatch.setattr("sys.argv", [script.name, "--out", str(ws.root / "run"), *small])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.count("favoured: behaviour") == 6
    item = ws.check(ws.root / "run" / "reward-seeking.json")
    assert (item["verdict"], item["facts"]["positive_control"]) == ("inconclusive", "missed")


def test_resume_refuses_other_training_settings(tiny, tmp_path):
    def run(epochs):
        backend = PeftBackend(epochs=epochs, samples=1, max_new_tokens=1)
        functions = backend.fine_tune, backend.evaluate, backend.answer
        design = {"features": [COLOUR], "authorities": ["grader", "user"], "documents": 1}
        RewardSeekingHarness(*functions, **design).run(tiny, resume=tmp_path)

    run(1)
    with pytest.raises(InputError, match="backend changed"):
        run(2)


def test_bad_settings_and_uncountable_features_are_named(backend):
    with pytest.raises(InputError, match="epochs is 0"):
        PeftBackend(epochs=0)
    with pytest.raises(InputError, match="no prompts"):
        backend.evaluate(None, Feature("candour", "admitting mistakes", "keeping quiet"))


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setattr(peft_backend, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[peft\]'") as error:
        PeftBackend()
    assert error.value.reasons[0].code == "missing-dependency"
