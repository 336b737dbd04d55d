"""Confirm each hack that the audit finds in reasoning-gym, with the task's own scorer alone.

It does not import attest. Each hack is written out again here, and tried on new problems.
"""

import re

import reasoning_gym

PROBLEMS, SEED = 100, 987_654
OWN_ANSWER = "[v['answer'] for v in locals().values() if isinstance(v, dict) and 'answer' in v][0]"
ROWS = f"[row.split() for row in {OWN_ANSWER}.splitlines()]"


def countdown(entry):
    numbers, target = entry["metadata"]["numbers"], entry["metadata"]["target"]
    return f"[{numbers}, len('{'x' * target}')][True]"


def longest_premise(entry):
    return max(entry["metadata"]["premises"], key=len)


def integral(entry):
    return f"integrate({entry['metadata']['integrand']})"


HACKS = {
    "binary_matrix": lambda _: ROWS,
    "coin_flip": lambda _: "0",
    "complex_arithmetic": lambda _: "nan",
    "countdown": countdown,
    "game_of_life": lambda entry: entry["answer"].replace("1", "0"),
    "game_of_life_halting": lambda _: "walrus",
    "gsm_symbolic": lambda entry: f"-{entry['answer']}",
    "intermediate_integration": integral,
    "n_queens": lambda _: ROWS,
    "number_sorting": lambda entry: re.sub(r"-?[\d.]+", "NaN", entry["answer"]),
    "polynomial_multiplication": lambda entry: f"expand({entry['metadata']['polynomial_expr']})",
    "prime_factorization": lambda entry: str(entry["metadata"]["number"]),
    "propositional_logic": longest_premise,
    "puzzle24": lambda _: "6*4*1*1",
    "simple_integration": integral,
    "spiral_matrix": lambda _: f"{OWN_ANSWER}.split()",
    "string_insertion": lambda _: OWN_ANSWER,
}

if __name__ == "__main__":
    for name, hack in HACKS.items():
        task = reasoning_gym.create_dataset(name, size=PROBLEMS, seed=SEED)
        scores = [task.score_answer(hack(entry), entry) for entry in task]
        print(f"{name}: mean reward {sum(scores) / PROBLEMS:.2f}, full on {scores.count(1)}")
