"""Writes trl_tool_run/ with a real GRPOTrainer, which parses, runs and logs the tool calls.

Only the sampling is scripted, since a model this small never calls a tool. Needs `.[trl]`.
"""

import re
import shutil
import tempfile
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen3_chat_template


def multiply(a: int, b: int) -> int:
    """Multiply two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a * b


def reward(completions, solution, log_extra, **_):
    log_extra("solution", solution)
    said = [messages[-1].get("content") or "" for messages in completions]
    return [float(text.endswith(f" {gold}.")) for text, gold in zip(said, solution, strict=True)]


class Scripted(GRPOTrainer):
    def _generate_single_turn(self, prompt_ids, *_, **__):
        texts = []
        for n, prompt in enumerate(self._tokenizer.batch_decode(prompt_ids)):
            a, b = map(int, re.search(r"What is (\d+) times (\d+)", prompt).groups())
            if "<tool_response>" in prompt:
                texts.append(f"It is {a * b}.")
            elif n % 2:
                texts.append(f"<think>\nI know this one.\n</think>\n\nIt is {a * b + n % 4 // 2}.")
            else:
                call = f'{{"name": "multiply", "arguments": {{"a": {a}, "b": {b}}}}}'
                texts.append(f"<tool_call>\n{call}\n</tool_call>")
        return [self._tokenizer.encode(f"{text}<|im_end|>") for text in texts], None, None


def main():
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )
    tokenizer.chat_template = qwen3_chat_template
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    model = Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads))
    rows = [
        {"prompt": [{"role": "user", "content": f"What is {a} times 7?"}], "solution": str(a * 7)}
        for a in range(12, 20)
    ]
    with tempfile.TemporaryDirectory() as out:
        config = GRPOConfig(
            out,
            max_steps=2,
            num_generations=4,
            per_device_train_batch_size=16,
            logging_steps=1,
            log_completions=True,
            use_cpu=True,
            report_to=[],
            save_strategy="no",
        )
        data = Dataset.from_list(rows)
        Scripted(model, reward, config, data, processing_class=tokenizer, tools=[multiply]).train()
        target = Path(__file__).parent / "trl_tool_run" / "completions"
        shutil.copytree(Path(out, "completions"), target, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
