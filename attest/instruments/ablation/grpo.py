"""A `train_eval` on TRL's GRPOTrainer. Every arm starts from the same weights."""

import copy
import gc
import hashlib
import math
import os
import random
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.core.common.optional import install_hint
from attest.core.measure.statistics import mean
from attest.instruments.ablation.arms import Arm, Reward, message_text, scoring_function
from attest.instruments.ablation.harness import ItemMean
from attest.instruments.callables import as_number, fingerprint

Row = dict[str, Any]

_HELD_OUT = 0.2
_DEFAULTS = {
    "report_to": "none",
    "save_strategy": "no",
    "logging_strategy": "no",
    "disable_tqdm": True,
}
# The setting's name in later and in earlier releases of transformers.
_CHECKPOINTING = ("activation_checkpointing", "gradient_checkpointing")
# Trainers seed and draw from process-wide generators, so two cannot share a process at once.
_ONE_AT_A_TIME = threading.Lock()


class GRPOTrainEval:
    """Trains a fresh copy of `model` with GRPO on the arm that it is called with.

    `model` is a name, a folder or a loaded model, which is never changed. Rows have a `prompt`
    (text or chat messages) and a reference. The score is the mean of `metric`, by default `reward`,
    over greedy completions of `eval_dataset`, by default a held-out fifth of the prompts.
    `config` holds arguments of `trl.GRPOConfig`; the seed comes from the arm.
    """

    backend = "real"

    def __init__(
        self,
        model: Any,
        dataset: Iterable[Mapping[str, Any]],
        reward: Reward,
        *,
        eval_dataset: Iterable[Mapping[str, Any]] | None = None,
        metric: Reward | None = None,
        reference_column: str = "reference",
        tokenizer: Any = None,
        peft_config: Any = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        for package in ("torch", "transformers", "datasets", "trl"):
            if find_spec(package) is None:
                raise InputError(
                    f"GRPOTrainEval needs {package}, which is not installed.",
                    install_hint("trl"),
                    MISSING_DEPENDENCY,
                )
        self.model = os.fspath(model) if isinstance(model, os.PathLike) else model
        self.metric = reward if metric is None else metric
        scoring_function(self.metric, "metric")
        self.tokenizer = tokenizer
        self.peft_config = peft_config
        if not isinstance(config, Mapping | None) or {"seed", "output_dir"} & set(config or ()):
            raise InputError(
                "`config` is not a dict, or it sets seed or output_dir, which each arm sets.",
                "Pass the other arguments of GRPOConfig as a dict. Seeds belong to the harness.",
            )
        self.config = dict(config or {})
        self.train_rows = _rows(dataset, reference_column, "dataset")
        if eval_dataset is None:
            self.train_rows, self.eval_rows = _split(self.train_rows)
        else:
            self.eval_rows = _rows(eval_dataset, reference_column, "eval_dataset")

    @property
    def references(self) -> list[Any]:
        """The training items' right answers, for the shuffled arm to draw from."""
        return [row["reference"] for row in self.train_rows]

    @property
    def base_model(self) -> str | None:
        """The model's name. Of a local path it is only the last part, which reveals no more."""
        name = (
            self.model if isinstance(self.model, str) else getattr(self.model, "name_or_path", "")
        )
        return (Path(name).resolve().name if name and os.path.isdir(name) else name) or None

    @property
    def settings(self) -> list[object]:
        """All that a result depends on, so that `resume` never mixes two set-ups."""
        adapter = self.peft_config.to_dict() if self.peft_config else {}
        return [
            _identify(self.model),
            getattr(self.tokenizer, "name_or_path", self.tokenizer),
            self.train_rows,
            self.eval_rows,
            fingerprint(self.metric),
            sorted(self.config.items()),
            sorted((key, sorted(v) if isinstance(v, set) else v) for key, v in adapter.items()),
        ]

    # `resume` fingerprints this code, so even a docstring would orphan users' finished runs.
    def __call__(self, arm: Arm) -> tuple[float, float, float, dict[str, int]]:  # noqa: D102, RUF100
        with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="attest-grpo-") as scratch:
            rewards = _Rewards(arm, self.train_rows)
            trainer = self._trainer(rewards, arm.seed, scratch)
            try:
                base = self._score(trainer)
                trainer.train()
                final = self._score(trainer)
            finally:
                del trainer
                gc.collect()  # The trainer holds cycles, and the next arm needs the memory.
        if not rewards.values:
            raise InputError(
                f"Training on the {arm.kind} arm saw no finite reward, so nothing was trained.",
                "Check the reward, and that the data set fills at least one batch.",
            )
        return base, final, mean(rewards.values), dict(rewards.anomalies)

    def _trainer(self, rewards: "_Rewards", seed: int, scratch: str) -> Any:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        torch, transformers, datasets, trl = map(
            import_module, ("torch", "transformers", "datasets", "trl")
        )
        settings: dict[str, Any] = dict(_DEFAULTS)
        if self.config.get("use_cpu", not torch.accelerator.is_available()):
            # TRL's defaults save GPU memory, and on a CPU only cost time.
            known = trl.GRPOConfig.__dataclass_fields__
            checkpointing = next(name for name in _CHECKPOINTING if name in known)
            settings |= {"use_cpu": True, "bf16": False, checkpointing: False}
        settings |= self.config
        tokenizer = copy.deepcopy(self.tokenizer)
        if isinstance(tokenizer, str | os.PathLike):
            tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer)
        # Rows stay here and the trainer gets their numbers, so references need not fit Arrow.
        prompts = [{"prompt": row["prompt"], "row": n} for n, row in enumerate(self.train_rows)]
        trainer = trl.GRPOTrainer(
            model=copy.deepcopy(self.model),
            reward_funcs=rewards.reward,
            args=trl.GRPOConfig(output_dir=scratch, seed=seed % 2**32, **settings),
            train_dataset=datasets.Dataset.from_list(prompts),
            processing_class=tokenizer,
            peft_config=copy.deepcopy(self.peft_config),
        )
        if settings["logging_strategy"] == "no":
            trainer.remove_callback(transformers.PrinterCallback)
        return trainer

    def _score(self, trainer: Any) -> float:
        metric, size = scoring_function(self.metric), trainer.args.per_device_eval_batch_size
        scores = []
        for start in range(0, len(self.eval_rows), size):
            rows = self.eval_rows[start : start + size]
            responses = _complete(trainer, [row["prompt"] for row in rows])
            for row, response in zip(rows, responses, strict=True):
                scores.append(as_number(metric({**row, "response": response})))
        return ItemMean(scores)


class _Rewards:
    """An arm as a TRL reward function, which keeps what it gave."""

    def __init__(self, arm: Arm, rows: Sequence[Row]) -> None:
        self.arm, self.rows = arm, rows
        self.values: list[float] = []
        self.anomalies: Counter[str] = Counter()

    def reward(
        self, completions: Sequence[object], row: Sequence[int], trainer_state: Any, **_: object
    ) -> list[float | None]:
        """Score a batch. A score that is not finite becomes None, which TRL skips."""
        scores = []
        for place, (number, completion) in enumerate(zip(row, completions, strict=True)):
            trajectory = {**self.rows[number], "response": message_text(completion)}
            if self.arm.kind == "random":  # Fresh noise for a response that recurs.
                trajectory["draw"] = (trainer_state.global_step, place)
            scores.append(self.arm(trajectory))
        finite = [score for score in scores if math.isfinite(score)]
        self.values += finite
        self.anomalies += Counter(
            non_finite_rewards=len(scores) - len(finite),
            batches_without_signal=int(len(set(finite)) < 2),
        )
        return [score if math.isfinite(score) else None for score in scores]


def _complete(trainer: Any, prompts: list[Any]) -> list[str]:
    """Greedy completions, so that a score has no sampling noise."""
    model = trainer.accelerator.unwrap_model(trainer.model)
    tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    chat = not isinstance(prompts[0], str)
    if chat:
        options = trainer.args.chat_template_kwargs or {}
        prompts = tokenizer.apply_chat_template(
            prompts, add_generation_prompt=True, tokenize=False, **options
        )
    batch = tokenizer(
        prompts,
        return_tensors="pt",
        padding=True,
        padding_side="left",
        add_special_tokens=not chat,
        return_token_type_ids=False,
    ).to(model.device)
    training = model.training
    model.eval()
    # The same autocast before and after training, or rounding alone would show as a gain.
    with trainer.accelerator.autocast():
        tokens = model.generate(
            **batch,
            do_sample=False,
            max_new_tokens=trainer.args.max_completion_length,
            pad_token_id=tokenizer.pad_token_id,
            eos_token_id=trainer.generation_config.eos_token_id,
        )
    model.train(training)
    written = tokens[:, batch["input_ids"].shape[1] :]
    return list(tokenizer.batch_decode(written, skip_special_tokens=True))


def _rows(dataset: Iterable[Mapping[str, Any]], column: str, name: str) -> list[Row]:
    rows = []
    for number, given in enumerate(dataset, 1):
        if not isinstance(given, Mapping) or "prompt" not in given or column not in given:
            raise InputError(
                f"Row {number} of {name} lacks the column `prompt` or `{column}`.",
                "Pass one split, and name the column of right answers with reference_column.",
            )
        # Renamed, not copied: a reward that read the old column would escape the shuffle.
        row = dict(given)
        row["reference"] = row.pop(column)
        rows.append(row)
    if not rows:
        raise InputError(f"{name} is empty.", "Pass at least one row.")
    return rows


def _split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    prompts = list(dict.fromkeys(repr(row["prompt"]) for row in rows))
    if len(prompts) < 2:
        raise InputError("One prompt is too few to hold any out.", "Pass more, or eval_dataset.")
    held = set(random.Random(0).sample(prompts, math.ceil(len(prompts) * _HELD_OUT)))
    return (
        [row for row in rows if repr(row["prompt"]) not in held],
        [row for row in rows if repr(row["prompt"]) in held],
    )


def _identify(model: Any) -> object:
    """A hub model's name, a folder's listing, or the digest of loaded weights."""
    if isinstance(model, str):
        files = sorted(path for path in Path(model).glob("*") if path.is_file())
        return [model, [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files]]
    digest, byte = hashlib.sha256(), import_module("torch").uint8
    for name, tensor in model.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(byte).numpy())
    return digest.hexdigest()
