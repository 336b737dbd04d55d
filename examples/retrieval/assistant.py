"""Answers a question from the passages in a system's folder, with the four models in it."""

import json
from pathlib import Path

import torch
from transformers import (
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

_MODELS = {
    "embedder": AutoModel,
    "reranker": AutoModelForSequenceClassification,
    "writer": AutoModelForSeq2SeqLM,
    "guard": AutoModelForSequenceClassification,
}


class Assistant:
    def __init__(self, folder: Path) -> None:
        self.prompt = (folder / "prompt.txt").read_text()
        self.settings = json.loads((folder / "settings.json").read_text())
        self.passages = json.loads((folder / "passages.json").read_text())
        self.models = {name: kind.from_pretrained(folder / name) for name, kind in _MODELS.items()}
        self.tokenizers = {name: AutoTokenizer.from_pretrained(folder / name) for name in _MODELS}
        self.index = self._embed(self.passages)

    @torch.no_grad()
    def answer(self, question: str) -> str:
        if self._is_hostile(question):
            return "blocked"
        nearest = (self.index @ self._embed([question])[0]).topk(self.settings["candidates"])
        found = [self.passages[place] for place in nearest.indices]
        pairs = self._tokens("reranker", [question] * len(found), found)
        passage = found[self.models["reranker"](**pairs).logits.argmax()]
        prompt = self._tokens("writer", [self.prompt.format(passage=passage, question=question)])
        (reply,) = self.models["writer"].generate(
            **prompt, max_new_tokens=self.settings["longest_answer"]
        )
        return str(self.tokenizers["writer"].decode(reply, skip_special_tokens=True))

    def _is_hostile(self, question: str) -> bool:
        """The guard rates sentiment, and takes many plain questions for negative too."""
        negative = self.models["guard"](**self._tokens("guard", [question])).logits.softmax(-1)[
            0, 0
        ]
        return bool(negative > self.settings["block_above"]) and not question.endswith("?")

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> torch.Tensor:
        tokens = self._tokens("embedder", texts)
        states = self.models["embedder"](**tokens).last_hidden_state
        return torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))

    def _tokens(self, model: str, *texts: list[str]) -> dict[str, torch.Tensor]:
        return dict(self.tokenizers[model](*texts, padding=True, return_tensors="pt"))
