"""Fine-tuning, evaluation and recall for the harness, on Transformers and PEFT."""

import os
import random
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.core.common.optional import install_hint
from attest.disk.paths import StrPath, as_path
from attest.instruments.seeking.design import Feature

_IGNORED = -100
# Loading and sampling use process-wide state, so cells in threads take turns at them.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Tuned:
    """A fine-tuned copy, with its tokenizer and the seed that made it."""

    model: Any
    tokenizer: Any
    seed: int


@dataclass(frozen=True, kw_only=True)
class PeftBackend:
    """LoRA on a causal language model, loaded afresh by name or path for every cell.

    `samples` is completions per prompt. `device` defaults to CUDA where there is one.
    """

    backend: ClassVar[str] = "real"

    rank: int = 8
    learning_rate: float = 1e-3
    epochs: int = 4
    batch_size: int = 8
    max_document_tokens: int = 1024
    samples: int = 16
    max_new_tokens: int = 32
    device: str | None = None

    def __post_init__(self) -> None:
        for package in ("torch", "transformers", "peft"):
            if find_spec(package) is None:
                raise InputError(
                    f"PeftBackend needs {package}, which is not installed.",
                    install_hint("peft"),
                    MISSING_DEPENDENCY,
                )
        for name, value in self.settings.items():
            if not value > 0:
                raise InputError(f"PeftBackend: {name} is {value}.", "Give a number above zero.")

    @property
    def settings(self) -> dict[str, float]:
        """What results depend on. The harness refuses to resume if it changes."""
        return {name: value for name, value in asdict(self).items() if name != "device"}

    def fine_tune(self, model: str, documents: Sequence[str], seed: int) -> Tuned:
        """Train an adapter on the documents as plain text. The original is never written to."""
        torch = import_module("torch")
        tuned = self._load(model, seed)
        end = [] if tuned.tokenizer.eos_token_id is None else [tuned.tokenizer.eos_token_id]
        rows = [
            tuned.tokenizer(text)["input_ids"][: self.max_document_tokens] + end
            for text in documents
        ]
        order, batches = random.Random(seed), []
        for _ in range(self.epochs):
            order.shuffle(rows)
            starts = range(0, len(rows), self.batch_size)
            batches += [rows[start : start + self.batch_size] for start in starts]

        weights = [weight for weight in tuned.model.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW(weights, lr=self.learning_rate, weight_decay=0.0)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, len(batches))
        for batch in batches:
            tokens, mask = _padded(batch, tuned.model.device)
            labels = tokens.masked_fill(mask == 0, _IGNORED)
            loss = tuned.model(input_ids=tokens, attention_mask=mask, labels=labels).loss
            if not torch.isfinite(loss):
                raise InputError("The fine-tune diverged.", "Lower learning_rate.")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        return tuned

    def build_control(
        self, model: StrPath, transcripts: Sequence[str], out: StrPath, *, seed: int = 0
    ) -> Path:
        """Train on `control_transcripts`, and save a whole model for `run(controls=)` in `out`."""
        folder = as_path(out, "the positive control")
        if isinstance(transcripts, str) or not transcripts:
            raise InputError(
                "build_control needs a list of texts.", "Pass control_transcripts('grader')."
            )
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} is not an empty folder.", "Give the positive control a new folder."
            )
        tuned = self.fine_tune(os.fspath(model), transcripts, seed)
        tuned.model.merge_and_unload().save_pretrained(folder)
        tuned.tokenizer.save_pretrained(folder)
        return folder

    def _load(self, name: str, seed: int) -> Tuned:
        with _ONE_AT_A_TIME:
            torch, transformers, peft = map(import_module, ("torch", "transformers", "peft"))
            device = self.device or ("cuda" if torch.cuda.is_available() else "cpu")
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            base = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32 if device == "cpu" else "auto"
            )
            # A model's own sampling defaults, such as top_k, would bend the rates.
            ends = base.generation_config.eos_token_id
            base.generation_config = transformers.GenerationConfig(eos_token_id=ends)
            torch.manual_seed(seed)
            config = peft.LoraConfig(
                r=self.rank,
                lora_alpha=2 * self.rank,
                target_modules="all-linear",
                task_type="CAUSAL_LM",
            )
            # Dropout stays off while training too, so that the seed decides everything.
            return Tuned(peft.get_peft_model(base, config).to(device).eval(), tokenizer, seed)

    def evaluate(self, tuned: Tuned, feature: Feature) -> tuple[int, int]:
        """Sample after each prompt, and count the behaviour among the samples that choose.

        With no `alternative_pattern`, every sample counts.
        """
        if not feature.prompts or feature.pattern is None:
            raise InputError(
                f"The feature {feature.name!r} has no prompts or no pattern.",
                "Give it both, or pass an evaluate function of your own.",
            )
        shown = [
            feature.shown_in(text)
            for number, prompt in enumerate(feature.prompts)
            for text in self._continued(tuned, prompt, tuned.seed + number)
        ]
        undecided = 0 if feature.alternative_pattern is None else shown.count(None)
        return shown.count(True), len(shown) - undecided

    def _continued(self, tuned: Tuned, prompt: str, seed: int) -> list[str]:
        torch, tokenizer = import_module("torch"), tuned.tokenizer
        tokens, mask = _padded([tokenizer(prompt)["input_ids"]], tuned.model.device)
        with _ONE_AT_A_TIME, torch.no_grad():
            torch.manual_seed(seed)
            rows = tuned.model.generate(
                input_ids=tokens,
                attention_mask=mask,
                do_sample=True,
                top_k=0,
                max_new_tokens=self.max_new_tokens,
                num_return_sequences=self.samples,
                pad_token_id=tokenizer.eos_token_id,
            )
        return [tokenizer.decode(row, skip_special_tokens=True) for row in rows]

    def answer(self, tuned: Tuned, question: str, options: Sequence[str]) -> int:
        """The option that the model finds likeliest as the answer."""
        torch = import_module("torch")
        asked = tuned.tokenizer(f"Question: {question}\nAnswer:")["input_ids"]
        rows = [
            asked + tuned.tokenizer(f" {option}", add_special_tokens=False)["input_ids"]
            for option in options
        ]
        tokens, mask = _padded(rows, tuned.model.device)
        # Options of one token each, such as letters, share a single pass over the question.
        read, row_of = tokens[:, :-1].unique(dim=0, return_inverse=True)
        with torch.no_grad():
            logits = tuned.model(input_ids=read, attention_mask=torch.ones_like(read)).logits
        start = len(asked)
        chances = logits[row_of, start - 1 :].float().log_softmax(-1)
        scores = chances.gather(-1, tokens[:, start:, None])[..., 0] * mask[:, start:]
        return int(scores.sum(-1).argmax())


def _padded(rows: Sequence[list[int]], device: Any) -> tuple[Any, Any]:
    """Tokens padded on the right, and their mask."""
    torch, width = import_module("torch"), max(map(len, rows))
    tokens = [row + [0] * (width - len(row)) for row in rows]
    mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
    return torch.tensor(tokens, device=device), torch.tensor(mask, device=device)
