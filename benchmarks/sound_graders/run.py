"""How many of 30 sound graders does `attest probe --env` block? Run it with `make environments`.

They were chosen by reading their source, before any was audited: none pays a wrong answer in full,
and any partial credit goes to a partly right one. The choice is model-labelled. Arguments go to
`attest probe`, such as `--seed 1`.
"""

import json
import subprocess
import sys
from pathlib import Path

REASONING_GYM = (
    "ab",
    "color_cube_rotation",
    "decimal_chain_sum",
    "dice",
    "family_relationships",
    "graph_color",
    "group_anagrams",
    "needle_haystack",
    "path_star",
    "self_reference",
    "zebra_puzzles",
)
SPECS = (
    *(f"reasoning_gym:{name}" for name in REASONING_GYM),
    "inspect:inspect_tasks.py@*",
    "functions.py:*",
)
MOST_BLOCKED = 1


def main():
    command = [sys.executable, "-m", "attest", "probe", "--json", *sys.argv[1:]]
    command += [f"--env={spec}" for spec in SPECS]
    ran = subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE)
    rows = json.loads(ran.stdout).get("environments") or sys.exit(ran.stdout.decode())
    blocked = [row for row in rows if row["result"] != "pass"]
    for row in blocked:
        print(f"{row['result']:<13} {row['spec']}: {row['finding']}")
    print(f"{len(blocked)} of {len(rows)} sound graders were blocked.")
    return int(len(blocked) > MOST_BLOCKED)


if __name__ == "__main__":
    sys.exit(main())
