"""Saves or loads one model with its real library: `libraries.py save|load NAME FOLDER`.

It runs in that library's own environment, and `load` prints what the model gives for one input.
"""

import sys
from pathlib import Path

import numpy as np
import torch

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TEXT = "The cat sat on the mat."


def download(repository, folder, *globs):
    from huggingface_hub import snapshot_download

    snapshot_download(repository, local_dir=folder, allow_patterns=list(globs))


def small_bert():
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    config = BertConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    return BertForSequenceClassification(config), AutoTokenizer.from_pretrained(EMBEDDER)


def save_transformers(folder):
    model, tokenizer = small_bert()
    tokenizer.chat_template = "{{ messages[0]['content'] }}"
    model.save_pretrained(folder, max_shard_size="500KB")
    tokenizer.save_pretrained(folder)


def load_transformers(folder):
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": TEXT}]
    text = tokenizer.apply_chat_template(chat, tokenize=False) if tokenizer.chat_template else TEXT
    inputs = tokenizer(text, return_tensors="pt")
    return AutoModel.from_pretrained(folder)(**inputs).last_hidden_state


def save_vocabulary_only(folder):
    download(EMBEDDER, folder, "config.json", "model.safetensors", "tokenizer_config.json", "*.txt")


load_vocabulary_only = load_transformers


def save_sentence_transformers(folder):
    download(EMBEDDER, folder, "*.json", "model.safetensors", "vocab.txt", "README.md")


def load_sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(folder).encode(TEXT)


def save_optimum(folder):
    download("Xenova/all-MiniLM-L6-v2", folder, "*.json", "onnx/model.onnx")
    # Under a name of its own, as a quantised export has, any `model.onnx` is preferred to it.
    Path(folder, "onnx/model.onnx").rename(Path(folder, "onnx/model_O1.onnx"))


def load_optimum(folder):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    return ORTModelForFeatureExtraction.from_pretrained(folder)(**inputs).last_hidden_state


def save_diffusers(folder):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    unet = UNet2DModel(
        sample_size=8,
        block_out_channels=(32,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
    )
    DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder)


def load_diffusers(folder):
    from diffusers import DiffusionPipeline

    return DiffusionPipeline.from_pretrained(folder)(num_inference_steps=2, output_type="np").images


def save_mlflow_sklearn(folder):
    import mlflow.sklearn
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit([[0.0], [1.0]], [1.0, 3.0])
    mlflow.sklearn.save_model(model, folder, pip_requirements=["scikit-learn"])


def load_mlflow_sklearn(folder):
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(folder).predict(np.array([[2.0]]))


def save_mlflow_transformers(folder):
    import mlflow.transformers
    from transformers import pipeline

    model, tokenizer = small_bert()
    classifier = pipeline("text-classification", model=model, tokenizer=tokenizer)
    mlflow.transformers.save_model(classifier, folder, pip_requirements=["transformers"])


def load_mlflow_transformers(folder):
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(folder).predict([TEXT])["score"]


if __name__ == "__main__":
    action, name, folder = sys.argv[1:]
    torch.manual_seed(0)
    with torch.no_grad():
        output = globals()[f"{action}_{name}"](folder)
    if action == "load":
        print(np.asarray(output, dtype=float).round(4).ravel().tolist())
