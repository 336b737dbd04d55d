"""Telling a credential from the other things that are called a token or a key, and hiding it.

A false alarm in a report stops a release, while hiding too much of a command costs nothing. So
commands are searched with `eager`, which treats whatever may be a credential as one.
"""

import re
from collections.abc import Iterator, Sequence

from attest.readers.shapes import whole

HIDDEN = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:api_?keys?|\w*pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie"
    r"|(?:access|secret|private|auth|account|subscription|master|admin|app|hmac|signing)_?key"
    r"|(?:hf|hub|huggingface|auth|oauth|access|api|bearer|session|refresh|identity|security|private"
    r"|secret|github|gitlab|gh|job|vault|sas|ad|tracking)_?token)$|^token$"
)
_MAYBE_NAME = re.compile(r"(?:^|_)(?:token|key|auth|pass|pat)$")
_VOCABULARY = re.compile(r"(?:^|_)(?:eos|bos|eot|pad|unk|sep|cls|mask|start|end|stop|image)_token$")
_QUERY_NAMES = ("key", "sig", "signature", "x_amz_signature", "x_goog_signature")
_PLACEHOLDER = re.compile(
    r"(?i:true|false|none|null|nil|yes|no|[01]|empty|n/?a|auto|default|ollama|lm-studio|anything"
    r"|(?:sk-)?(?:dummy|fake|unused|placeholder|not?[-_ ](?:key|needed|used|set))[a-z_ -]*"
    r"|\W*(?:redacted|hidden|masked|removed)\W*|x+|(?:env[:.]|os\.environ)\S+)"
    r"|\W*|\S{0,8}(?:\*{3,}|\.{3})\S{0,4}|<.*>|\$[A-Z_][A-Z0-9_]*|\$[{(].*|\{\{.*|\{\w+\}?|%\w+%"
    r"|[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET|PASSWORD)(?:_[A-Z0-9]{1,12})?"
    r"|[\w./~-]+\.(?:json|pem|key|txt|ya?ml|env)"
)
_OPAQUE = re.compile(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[\w.+/=~-]{16,}")
_KNOWN = re.compile(
    r"(?<![\w-])(?:(?:hf|api_org|gh[pousr]|gsk|r8)_[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|(?:sk|xai|pplx|nvapi|glpat|xox[abprs])-(?=[\w-]{0,60}(?:[a-z0-9][A-Z]|[a-z0-9]{20}))[\w-]{20,}"
    r"|AIza[\w-]{35}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*"
)
_USER_INFO = re.compile(r"://(?:[^\s/:@]*+:([^\s/]+)|([^\s/:@]++))@")
_USER_FLAG = re.compile(r"""(?<!\S)(?:-u|--user|--proxy-user)[\s=]++["']?[^\s:]++:([^\s"']+)""")
_AFTER_WORD = re.compile(r"\b(?:[Bb]earer|login)\s++([\w.+/=~-]+)")
# `name=`, `name:`, `"name":` and `--name `. The value is left for the next match to look into.
_NAMED = re.compile(r"""(?<![\w.-])([\w.-]++)(?:\\*+["']?\s*+[=:]\s*+|(\s++))""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|api-?key)\s+")
_VALUE = re.compile(
    rf"""(\\*+["'])(?:{_SCHEME.pattern})?(?P<quoted>.*?)(?:(?<!\\)\1|$)"""
    rf"""|(?:{_SCHEME.pattern})?(?P<bare>(?:(?![,&;][\w.-]++[=:]|[,&;}}]++(?:[\s"']|$))[^\s"'])++)""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"(--?[\w.-]+|[A-Z_][A-Z0-9_]*)=(.*)", re.DOTALL)


def is_secret(name: str, value: str, eager: bool = False) -> bool:
    """Whether the setting of this name holds a credential."""
    words = _words(name)
    if _SECRET_NAME.search(words):
        return _is_real(value)
    if not _MAYBE_NAME.search(words) or _VOCABULARY.search(words) or not _is_real(value):
        return False
    opaque = _OPAQUE.fullmatch(value) is not None
    if words.endswith("key"):  # Most such settings hold a public key or a column's name.
        return eager and (opaque or name.isupper() or name.startswith("--"))
    return eager or opaque


def _words(name: str) -> str:
    last = name.rpartition(".")[2]
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", last).lower().strip("_")


def _is_real(value: str) -> bool:
    return not _PLACEHOLDER.fullmatch(_SCHEME.sub("", value.strip(), count=1))


def find_in(text: str, eager: bool = False) -> Iterator[tuple[int, int, str]]:
    """Where each credential begins and ends, and the name that it goes by, if it has one."""
    end = 0
    for named in _NAMED.finditer(text):
        name, words = named[1], _words(named[1])
        if named.start() < end or (named[2] and not name.startswith("--")):
            continue
        in_query = words in _QUERY_NAMES and text.endswith(("?", "&"), 0, named.start())
        if not (in_query or _SECRET_NAME.search(words) or _MAYBE_NAME.search(words)):
            continue
        value = _VALUE.match(text, named.end())
        if value is None or (named[2] and value[0].startswith("--")):
            continue
        group = value.lastgroup or 0
        end = value.end() if len(value[0]) > 1000 else end  # Keeps the search linear.
        if _is_real(value[group]) if in_query else is_secret(name, value[group], eager):
            end = value.end()
            yield *value.span(group), name
    for match in _KNOWN.finditer(text):
        yield *match.span(), ""
    for match in _USER_INFO.finditer(text):
        if _is_real(match[1]) if match[1] else eager or _OPAQUE.fullmatch(match[2]):
            yield *match.span(1 if match[1] else 2), ""
    for match in _AFTER_WORD.finditer(text):
        if _OPAQUE.fullmatch(match[1]):
            yield *match.span(1), ""
    if eager:
        yield from ((*match.span(1), "") for match in _USER_FLAG.finditer(text))


def hide(text: str, eager: bool = False) -> str:
    """The text with every credential in it replaced."""
    parts, position = [], 0
    for start, end, _ in sorted(find_in(text, eager)):
        if start >= position:
            parts += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join(parts) + text[position:]


def hide_tokens(text: str) -> str:
    """The text without the credentials that their form alone gives away. It suits any text."""
    return _KNOWN.sub(HIDDEN, text)


def without_secret(name: str, value: str) -> str:
    """A setting's value as a record may hold it."""
    # In `shots of TASK`, the last word is a task's name and not the setting's.
    return HIDDEN if " " not in name and is_secret(name, value) else hide(value)


def as_settings(**values: object) -> dict[str, str]:
    """The plain values among these, as text and without secrets. 1.0 and 1 are one number."""
    return {
        key: without_secret(key, str(whole(value)))
        for key, value in sorted(values.items())
        if isinstance(value, str | int | float) and value != ""
    }


def hide_arguments(argv: Sequence[str], eager: bool = False) -> Iterator[str]:
    """Each argument of a command, with any credential in it replaced."""
    for before, argument in zip(("", *argv), argv, strict=False):
        flag = before if re.fullmatch(r"--?[\w.-]+", before) else ""
        # What follows `sh -c` is a script, in which an assignment ends at a blank.
        assigned = None if re.fullmatch(r"-\w*c", before) else _ASSIGNMENT.fullmatch(argument)
        if not argument.startswith("--") and is_secret(flag, argument, eager):
            yield HIDDEN
        elif assigned and is_secret(assigned[1], assigned[2], eager):
            yield f"{assigned[1]}={HIDDEN}"
        elif before in ("-u", "--user", "--proxy-user", "login"):
            yield hide(f"{before} {argument}", eager).removeprefix(f"{before} ")
        else:
            yield hide(argument, eager)
