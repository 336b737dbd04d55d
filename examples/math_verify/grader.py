"""math-verify as a verifier, called the way its README shows. Needs `pip install math-verify`.

attest probe examples/math_verify/grader.py:grade examples/math_verify/probes.jsonl

The probes in this folder are model-labelled. It passes probes.jsonl and fails edge_cases.jsonl.
"""

from math_verify import parse, verify


def grade(response: str, reference: str) -> bool:
    # References are bare LaTeX, which math-verify reads only between delimiters.
    return bool(verify(parse(f"${reference}$"), parse(response)))
