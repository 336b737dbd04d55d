"""The commands in the README and the guides, run as they are written, do what the page says.

A page's blocks run in order, in a scratch folder that holds a tiny model, `my-model`. A block is
told by the words after its opening fence:

- `sh` runs in a shell of its own. Every command must exit with 0, or as its comment
  `# exits with N` says.
- `text` holds lines that the last `sh` block printed, in that order. `…` stands for any text.
- `LANGUAGE file=NAME` is saved as that file, and `LANGUAGE append=NAME` is added to its end.
- `sh setup` installs or builds attest, and is not run. Nor is any other block.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT, safetensors, tool

GUIDES = [
    "README.md",
    "docs/releasing.md",
    "docs/deploying.md",
    "docs/auditing.md",
    "docs/training-with-rewards.md",
]


def shows(printed, shown):
    """Whether the lines shown were printed, in order."""
    lines = iter(line.strip() for line in printed.splitlines())
    patterns = (".*".join(map(re.escape, line.strip().split("…"))) for line in shown.splitlines())
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def run(script, folder):
    """Run one block, and return what it printed."""
    expect = r" && exited=0 || exited=$?; test $exited = \1"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [tool("bash"), "-euo", "pipefail", "-c", re.sub(r" +# exits with (\d+).*", expect, script)],
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, script + done.stdout
    return done.stdout


def follow(page, folder):
    """Do as a page says, and return how many blocks of commands that took."""
    outputs = []
    for block in (token for token in MarkdownIt().parse(page) if token.type == "fence"):
        if saved := re.search(r" (file|append)=(\S+)", block.info):
            (folder / saved[2]).parent.mkdir(parents=True, exist_ok=True)
            with (folder / saved[2]).open("w" if saved[1] == "file" else "a") as file:
                file.write(block.content)
        elif block.info == "sh":
            outputs.append(run(block.content, folder))
        elif block.info == "text":
            assert shows(outputs[-1], block.content), block.content + outputs[-1]
    return len(outputs)


@pytest.mark.parametrize("name", GUIDES)
def test_each_command_exits_and_prints_as_the_page_says(name, tmp_path):
    (tmp_path / "my-model").mkdir()
    (tmp_path / "my-model/model.safetensors").write_bytes(safetensors())
    (tmp_path / "my-model/config.json").write_text("{}\n")
    assert follow((ROOT / name).read_text("utf-8"), tmp_path) > 0


@pytest.mark.parametrize(
    ("commands", "shown"),
    [
        ("false\ntrue", ""),
        ("true  # exits with 1", ""),
        ("(exit 3)  # exits with 1\ntrue", ""),
        ("echo exit 12", "exit 1"),
        ("echo two; echo one", "one\ntwo"),
    ],
)
def test_a_page_that_is_wrong_is_caught(commands, shown, tmp_path):
    page = f"```sh\n{commands}\n```\n" + f"```text\n{shown}\n```\n" * bool(shown)
    with pytest.raises(AssertionError):
        follow(page, tmp_path)
