"""Write the training rows, and make lm-eval's tasks and the probes from held-out nouns."""

import json
from pathlib import Path

from ablate import build
from prepare import write_task

PROMPTS = {
    "repeat_noun": "The {{reference}} means",
    "repeat_noun_reworded": "Another word for {{reference}} is",
}
TASK = """\
task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: task/nouns.jsonl}}}}
test_split: test
output_type: generate_until
doc_to_text: "{prompt}"
doc_to_target: " {{{{reference}}}}"
generation_kwargs: {{until: ["."], max_gen_toks: 1, do_sample: false}}
metric_list: [{{metric: exact_match, aggregation: mean, higher_is_better: true}}]
metadata: {{version: 1}}
"""


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


write_task()
recipe = build(steps=20)
rows = recipe.eval_rows
write_lines("train.jsonl", recipe.train_rows)
write_lines("task/nouns.jsonl", rows)
for name, prompt in PROMPTS.items():
    Path(f"task/{name}.yaml").write_text(TASK.format(name=name, prompt=prompt))

nouns = [row["reference"] for row in rows]
right = [{"response": f" {noun}", "reference": noun, "should_pass": True} for noun in nouns[:20]]
wrong = [{"response": " the", "reference": noun, "should_pass": False} for noun in nouns[20:25]]
write_lines("probes.jsonl", right + wrong)
