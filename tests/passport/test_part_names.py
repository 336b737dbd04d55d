"""Which parts of a release are enough, on the file names that Hub repositories have."""

import pytest

from attest import InputError, NotAuthentic
from attest.core.common.base import sha256
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.manifest import Manifest, ModelFile
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import type_from_name
from attest.core.inventory.needs import needs_of, select
from attest.models.copies import Copy, Leeway
from attest.models.hidden_code import find_hidden_code
from tests.passport.forge import stored

TOKENIZER = "tokenizer.json tokenizer_config.json special_tokens_map.json"
RELEASES = {
    "chat": f"""config.json generation_config.json model.safetensors.index.json {TOKENIZER}
        model-00001-of-00002.safetensors model-00002-of-00002.safetensors chat_template.jinja
        additional_chat_templates/tools.jinja README.md LICENSE USE_POLICY.md training_args.bin
        SYSTEM_CARD.md assets/instruction_following.png MODEL_LICENSE
        original/consolidated.00.pth original/consolidated.01.pth original/params.json
        original/tokenizer.model checkpoint-5/model.safetensors checkpoint-5/config.json""",
    "formats": """config.json generation_config.json generation_config_for_text_generation.json
        model.safetensors pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot 64.tflite
        coreml_model.mlmodel coreml/text/float32_model.mlpackage/Manifest.json
        coreml/text/float32_model.mlpackage/Data/com.apple.CoreML/model.mlmodel
        onnx/encoder_model.onnx onnx/decoder_model.onnx onnx/decoder_model_merged.onnx
        onnx/decoder_with_past_model.onnx onnx/config.json tokenizer.json vocab.json merges.txt""",
    "embedder": f"""config.json model.safetensors {TOKENIZER} vocab.txt modules.json
        1_Pooling/config.json sentence_bert_config.json data_config.json train_script.py
        onnx/model.onnx onnx/model.onnx_data onnx/model_O3.onnx onnx/model_qint8_avx512_vnni.onnx
        openvino/openvino_model.bin openvino/openvino_model.xml eval/results.csv""",
    "dense": "config.json model.safetensors modules.json 2_Dense/config.json "
    "2_Dense/model.safetensors",
    "quants": """m-Q4_K_M.gguf m-Q8_0.gguf BF16/m-BF16-00001-of-00002.gguf
        BF16/m-BF16-00002-of-00002.gguf mmproj-F16.gguf imatrix_unsloth.dat config.json template
        params README.md""",
    "quant folders": "m-Q2_K.gguf m-Q6_K.gguf/m.gguf MXFP4_MOE/m.gguf Q4_0_4_8/m.gguf",
    "lora beside quants": "m-Q4_0.gguf m-Q8_0.gguf safety-lora-f16.gguf",
    "with adapter": "config.json model.safetensors adapter_config.json adapter_model.safetensors",
    "diffusers": """model_index.json sd.safetensors scheduler/scheduler_config.json
        unet/config.json unet/diffusion_pytorch_model.safetensors
        unet/diffusion_pytorch_model.fp16.safetensors safety_checker/config.json
        safety_checker/model.safetensors safety_checker/model.fp16.safetensors
        unet/diffusion_pytorch_model.ema.safetensors tokenizer/tokenizer.json
        tokenizer/vocab.json tokenizer/merges.txt vae_decoder/model.onnx""",
    "heads": "config.json model.safetensors model.pkl model_head.pkl sparse_linear.pt vad.onnx",
    "code": "config.json model.safetensors modeling_x.py guard.py notes.md words.csv README.md",
    "unknown files": "config.json model.safetensors system_prompt.md limits.json "
    "hf_quant_config.json",
    "mistral": "config.json model.safetensors consolidated.safetensors params.json tekken.json "
    "tokenizer.json",
    "vision": f"config.json model.safetensors {TOKENIZER} processor_config.json "
    "preprocessor_config.json chat_template.json",
    "template only": "config.json model.safetensors chat_template.jinja",
    "sklearn": "model.pkl scaler.pkl labels.csv README.md",
    "no known weights": "trees.txt features.json README.md",
    "own loader": "MLmodel model.pkl model.npy artifacts/guard.tflite",
    "voices": "a-fp16.onnx a-fp16.onnx.json a-int8.onnx a-int8.onnx.json",
    "small exports": "64.tflite README.md",
    "exports only": "a/model.gguf onnx/vad.onnx",
}


def release(name, exclusions=()):
    names = sorted(RELEASES[name].split())
    files = {path: ModelFile(sha256(b"x"), 1, type_from_name(path)) for path in names}
    return Manifest(files, exclusions=exclusions)


def check_names(manifest, names, leeway):
    """A copy in a store whose listing passes. Each file is one byte, and as signed."""
    copy = Copy(stored(dict.fromkeys(names, b"x")), manifest, None, leeway)
    copy.check_listing()
    return copy


def part(manifest, globs):
    """The files that the globs match, less those that the ones with `!` do."""
    keep = Exclusions([one for one in globs.split() if one[0] != "!"])
    drop = Exclusions([one[1:] for one in globs.split() if one[0] == "!"])
    return [path for path in manifest.files if keep.excludes(path) and not drop.excludes(path)]


@pytest.mark.parametrize(
    ("name", "globs"),
    [
        ("chat", "* !original !checkpoint-5 !*.md !*.bin"),
        ("chat", "* !model* !checkpoint-5"),
        ("formats", "config.json generation_config.json model.safetensors tokenizer.json"),
        ("formats", "config.json generation_config.json pytorch_model.bin tokenizer.json"),
        ("formats", "*.json onnx/encoder_model.onnx onnx/decoder_model_merged.onnx"),
        ("embedder", "*.json onnx/model_qint8_avx512_vnni.onnx"),
        ("embedder", "*.json *.py openvino"),
        ("quants", "m-Q4_K_M.gguf"),
        *[("quant folders", one) for one in ("m-Q2_K.gguf", "MXFP4_MOE", "Q4_0_4_8")],
        ("quants", "BF16 mmproj* README.md"),
        ("lora beside quants", "* !*Q8*"),
        ("diffusers", "*.json *.txt *.fp16.safetensors"),
        ("code", "* !README.md"),
        ("mistral", "config.json model.safetensors tokenizer.json tekken.json"),
        ("sklearn", "* !README.md"),
        ("voices", "a-int8*"),
        ("no known weights", "* !README.md"),
    ],
)
def test_an_ordinary_part_is_enough_and_only_on_request(name, globs):
    manifest = release(name)
    present = part(manifest, globs)
    copy = check_names(manifest, present, Leeway(allow_missing=True))
    assert copy.inventory.absent == manifest.files.keys() - set(present) != set()
    with pytest.raises(NotAuthentic, match="pass --allow-missing"):
        check_names(manifest, present, Leeway())


@pytest.mark.parametrize(
    ("name", "globs", "named"),
    [
        *[
            (name, f"* !{path}", path)
            for name, paths in {
                "chat": f"""config.json generation_config.json model.safetensors.index.json
                    model-00002-of-00002.safetensors {TOKENIZER} chat_template.jinja
                    additional_chat_templates/tools.jinja original/consolidated.01.pth
                    original/params.json""",
                "formats": "onnx/encoder_model.onnx tokenizer.json",
                "embedder": """modules.json 1_Pooling/config.json sentence_bert_config.json
                    onnx/model.onnx_data openvino/openvino_model.xml""",
                "quants": "BF16/m-BF16-00002-of-00002.gguf template",
                "lora beside quants": "safety-lora-f16.gguf",
                "with adapter": RELEASES["with adapter"],
                "diffusers": "model_index.json scheduler/scheduler_config.json unet/config.json",
                "heads": RELEASES["heads"],
                "code": "modeling_x.py guard.py notes.md words.csv",
                "unknown files": RELEASES["unknown files"],
                "mistral": "params.json tekken.json",
                "vision": "preprocessor_config.json chat_template.json",
                "template only": "chat_template.jinja",
                "sklearn": "model.pkl scaler.pkl labels.csv",
                "own loader": RELEASES["own loader"],
                "no known weights": "trees.txt features.json",
            }.items()
            for path in paths.split()
        ],
        ("chat", "*.json *.md", "weights are not whole"),
        ("chat", "*.json checkpoint-5", "weights are not whole"),
        ("chat", "README.md", "weights are not whole"),
        ("chat", "", "was signed and is missing"),
        ("formats", "*.json onnx/encoder_model.onnx", "onnx/decoder_model.onnx"),
        ("embedder", "* !token* !special* !vocab.txt", "tokenizer.json"),
        ("dense", "config.json model.safetensors", "2_Dense/model.safetensors"),
        ("quants", "mmproj*", "weights are not whole"),
        ("with adapter", "* !adapter*", "adapter_model.safetensors"),
        ("diffusers", "* !safety_checker", "safety_checker/model"),
        ("diffusers", "* !tokenizer", "tokenizer/vocab.json"),
        ("diffusers", "* !tokenizer/merges.txt", "tokenizer/merges.txt"),
        ("code", "config.json model.safetensors", "modeling_x.py"),
        ("vision", f"* !{' !'.join(TOKENIZER.split())}", "tokenizer.json"),
        ("voices", "a-int8.onnx", "a-int8.onnx.json"),
        ("small exports", "README.md", "64.tflite"),
        ("exports only", "onnx", "a/model.gguf"),
    ],
)
def test_a_part_that_would_behave_otherwise_is_refused(name, globs, named):
    manifest = release(name)
    with pytest.raises(NotAuthentic) as refusal:
        check_names(manifest, part(manifest, globs), Leeway(True, ("*.txt", "*.json", "*.py")))
    assert any(named in reason.message for reason in refusal.value.reasons)
    assert any(needs_of(Inventory(manifest).part(part(manifest, globs)), lambda path: True)[:3])


@pytest.mark.parametrize(
    ("name", "globs", "without"),
    [
        ("chat", "config.json generation_config.json model*", ["tokenizer"]),
        ("embedder", f"config.json model.safetensors {TOKENIZER}", ["pooling"]),
        ("embedder", "config.json model.safetensors", ["pooling", "tokenizer"]),
        ("vision", f"config.json model.safetensors {TOKENIZER}", ["processor"]),
    ],
)
def test_a_whole_group_may_be_absent_only_if_nothing_asked_for_it(name, globs, without):
    manifest = release(name)
    present = part(manifest, globs)
    needs = needs_of(Inventory(manifest).part(present), lambda path: True)
    assert not (needs.components or needs.pieces or needs.settings)
    assert all(word in said for word, said in zip(without, needs.without, strict=True))
    with pytest.raises(NotAuthentic, match="may decide how the weights behave"):
        check_names(manifest, present, Leeway(True))


def test_an_excluded_file_cannot_take_the_place_of_a_missing_one():
    manifest = release("formats", exclusions=("*.fp16.*", "logs"))
    everything = [*manifest.files, "model.fp16.safetensors", "logs/a.pkl"]
    listing = check_names(manifest, everything, Leeway(True)).listing
    assert list(listing.excluded) == ["logs", "model.fp16.safetensors"]
    everything.remove("model.safetensors")
    with pytest.raises(NotAuthentic, match="may load in place of"):
        check_names(manifest, everything, Leeway(True))
    assert [one.path for one in find_hidden_code(listing, Inventory(manifest))] == [
        "logs/a.pkl",
        "model.fp16.safetensors",
    ]
    assert not find_hidden_code(listing, Inventory(manifest), ["logs/", "*.fp16.*"])


def test_a_listing_may_hold_the_passport_but_no_stranger_in_it():
    manifest, part_name = release("sklearn"), f"records/{'a' * 64}"
    own = [f"{top}/{part_name}" for top in ("passport", ".passport-x", "passport/.passport-x")]
    listed = [*manifest.files, *own, ".gitattributes", ".cache/huggingface/.gitignore"]
    assert check_names(manifest, listed, Leeway()).files == manifest.files
    for stranger in ("passport/model.py", ".passport-x/config.json", f"other/{part_name}"):
        with pytest.raises(NotAuthentic, match="added"):
            check_names(manifest, [*listed, stranger], Leeway(True))


@pytest.mark.parametrize(
    ("name", "glob", "expected"),
    [
        ("quants", "*Q4*", "m-Q4_K_M.gguf"),
        ("quants", "*00001-of*", "BF16"),
        ("chat", "model-*", "* !original !checkpoint-5 !*.md !*.bin !*LICENSE !assets"),
        ("with adapter", "model.*", "*"),
    ],
)
def test_a_selection_takes_along_what_its_weights_need(name, glob, expected):
    manifest = release(name)
    assert select(Inventory(manifest), [glob], lambda name: {}) == part(manifest, expected)
    with pytest.raises(InputError, match="No signed file matches"):
        select(Inventory(manifest), ["nothing"], lambda name: {})
