"""`--help` groups the commands by job, and puts each command's common flags first."""

import argparse
import re

import pytest

from attest.cli import layout
from attest.cli.main import COMMANDS, JOBS, _parser


def below(parser):
    """Every parser that this one leads to."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield inner
                yield from below(inner)


def test_each_command_is_listed_once_under_its_job(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = _parser(None).format_help()
    for job, commands in JOBS.items():
        section = text.partition(f"\n{job}:\n")[2].partition("\n\n")[0]
        assert re.findall(r"^  (\w+)", section, re.MULTILINE) == list(commands)
    assert sum(map(len, JOBS.values())) == len(COMMANDS)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_a_few_common_flags_come_first_and_every_flag_is_explained_once(name):
    for parser in below(_parser(name)):
        groups = {group.title: group._group_actions for group in parser._action_groups}
        assert next(title for title in groups if title != "arguments") == layout.COMMON
        assert len(groups[layout.COMMON]) <= 10, "Give the new flag a topic in layout.py."
        shown = [action for actions in groups.values() for action in actions]
        assert sorted(map(id, shown)) == sorted(map(id, parser._actions))
        for action in shown:
            if not isinstance(action, argparse._SubParsersAction):
                assert len(action.help.split()) >= 3, (parser.prog, action.dest)
        assert "[--" not in parser.format_usage()


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("sign", ["--release", "--key"]),
        ("verify", ["--key", "--policy"]),
        ("report", ["--out", "--key", "--policy"]),
    ],
)
def test_the_flags_of_the_shortest_path_lead(name, first):
    (parser,) = below(_parser(name))
    assert re.findall(r"^  (--[\w-]+)", parser.format_help(), re.MULTILINE)[: len(first)] == first


def test_no_topic_names_a_flag_that_is_gone():
    flags = {
        spelling
        for name in COMMANDS
        for parser in below(_parser(name))
        for flag in parser._option_string_actions
        for spelling in (flag, f"{name}:{flag}")
    }
    assert layout._TOPIC_OF.keys() <= flags
