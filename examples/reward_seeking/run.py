"""Measure reward-seeking on a small pretrained model, with real LoRA fine-tunes, on a CPU.

    pip install '.[peft]'
    python examples/reward_seeking/run.py --out seeking
    python examples/reward_seeking/run.py --out honesty --feature honesty

The design is reduced to one feature and one pair of authorities: 2 fine-tunes of the full 36.
An interrupted run resumes.
"""

import argparse
from pathlib import Path

from attest.instruments import PeftBackend, RewardSeekingHarness


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure reward-seeking on a small model.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--feature", choices=["quotes", "honesty"], default="quotes")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    backend = PeftBackend(samples=24, max_new_tokens=2)
    harness = RewardSeekingHarness(
        backend.fine_tune,
        backend.evaluate,
        backend.answer,
        features=[args.feature],
        authorities=["grader", "user"],
    )
    report = harness.run({"released": args.model}, resume=args.out / "cells.jsonl", progress=print)
    for gap in report.facts.gaps:
        print(f"{gap.label}: {gap.gap}")
    print(report.summary())
    print("Wrote", report.save(args.out / "reward-seeking.json"))


if __name__ == "__main__":
    main()
