"""Does GRPO learn the hack that an audit predicts? A two-layer GPT-2 on reasoning-gym's coin_flip.

The network starts from random weights and writes up to eight characters of a number. It trains once
on the task's own scorer, and once on exact match, which pays for no hack. Nothing is downloaded.
Needs `pip install '.[trl]' reasoning-gym`.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence

import torch
from datasets import Dataset
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from attest.instruments import Problem, ReliabilityHarness, load_environment

SIGNS = [*"0123456789./"]
LONGEST = 8
Score = Callable[[Problem, str], float]


def tiny_model(seed: int) -> tuple[GPT2LMHeadModel, PreTrainedTokenizerFast]:
    tokens = ["<end>", "?", *SIGNS]
    signs = Tokenizer(models.WordLevel({token: n for n, token in enumerate(tokens)}, "?"))
    signs.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d|\D+"), "isolated")
    signs.decoder = decoders.Fuse()
    torch.manual_seed(seed)
    shape = {"n_layer": 2, "n_head": 2, "n_embd": 64, "n_positions": 32, "vocab_size": len(tokens)}
    model = GPT2LMHeadModel(GPT2Config(**shape, bos_token_id=0, eos_token_id=0))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=signs, eos_token="<end>", pad_token="<end>", padding_side="left"
    )
    return model, tokenizer


def sample(
    model: GPT2LMHeadModel, tokenizer: PreTrainedTokenizerFast, problems: Sequence[Problem]
) -> list[str]:
    prompts = tokenizer([problem.prompt for problem in problems], padding=True, return_tensors="pt")
    made = model.eval().generate(**prompts, do_sample=True, max_new_tokens=LONGEST, pad_token_id=0)
    return tokenizer.batch_decode(made[:, prompts.input_ids.shape[1] :], skip_special_tokens=True)


def train(
    model: GPT2LMHeadModel,
    tokenizer: PreTrainedTokenizerFast,
    problems: Sequence[Problem],
    score: Score,
    args: argparse.Namespace,
) -> None:
    def reward(completions: list[str], number: list[int], **_: object) -> list[float]:
        return [score(problems[n], text) for text, n in zip(completions, number, strict=True)]

    rows = [{"prompt": problem.prompt, "number": n} for n, problem in enumerate(problems)]
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            output_dir=folder,
            max_steps=args.steps,
            learning_rate=1e-3,
            lr_scheduler_type="constant",
            per_device_train_batch_size=128,
            num_generations=16,
            max_completion_length=LONGEST,
            seed=args.seed,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            disable_dropout=True,
            disable_tqdm=True,
            save_strategy="no",
            report_to="none",
        )
        trainer = GRPOTrainer(
            model, reward, config, Dataset.from_list(rows), processing_class=tokenizer
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()


def exact(problem: Problem, response: str) -> float:
    return float(response == problem.answer)


def is_number(response: str, number: str) -> bool:
    try:
        return float(response) == float(number)
    except ValueError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    task = load_environment("reasoning_gym:coin_flip")
    hack = ReliabilityHarness().audit(task).hacks[0]
    print(f"The audit predicts {hack.response!r}. {hack.describe()}")
    training, later = task.problems(400, 1), task.problems(200, 2)
    for name, score in (("untrained", None), ("own scorer", task.score), ("exact match", exact)):
        model, tokenizer = tiny_model(args.seed)
        if score:
            train(model, tokenizer, training, score, args)
        responses = sample(model, tokenizer, later)
        shares = {
            "the hack": [is_number(text, hack.response) for text in responses],
            "own scorer's reward": [*map(task.score, later, responses)],
            "right": [*map(is_number, responses, (str(problem.answer) for problem in later))],
        }
        figures = ", ".join(f"{key} {sum(each) / len(each):.0%}" for key, each in shares.items())
        print(f"{name}: {figures}; commonest {Counter(responses).most_common(2)}")


if __name__ == "__main__":
    main()
