"""Taking out of a text what tells who ran a tool and where: homes, hosts and e-mail addresses."""

import os
import re
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence

_HOME = re.compile(
    r"(?<![\w.~<-])(?<!:/)(?:"
    r"(?:[A-Za-z]:|\.\.)?(?:[/\\][\w.$-]++){0,3}?[/\\](?:home[s\d]?|Users)[/\\]"
    r"""[^/\\\s"'`,;:=<>()\[\]]++(?:(?: [\w.-]++){1,2}(?=\\))?"""
    r"|/root(?![\w.-]))"
    # lm-eval names a folder after the model's path, with two underscores for each slash.
    r"|__(?:(?:home|Users)__[^\W_][\w.-]{0,40}?|root)(?=__)"
)
# A mark is far quicker to search for than the whole pattern.
_HOME_MARK = re.compile(r"[/\\_](?:(?:home[s\d]?|Users)[/\\_]|root)")
_EMAIL = re.compile(r"(?<![\w.+%-])(?!git@)[\w.+%-]++@(?:[A-Za-z][A-Za-z0-9-]*+\.)+[A-Za-z]{2,}\b")

# The name of a setting whose value is a host.
HOST_SETTING = (
    r"(?i:host(?:_?names?|s)?|(?:machine|computer|node)_?name|nodelist|master[_-]addr"
    r"|rdzv[_-]endpoint)"
)
_NAME = r"\[[0-9a-fA-F:]++\]|[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_INTERNAL_SUFFIX = r"\.(?:internal|intranet|local|localdomain|lan|corp|svc|home\.arpa|ts\.net)"
_INTERNAL_ADDRESS = r"(?:10\.\d{1,3}|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d{1,3}\.\d{1,3}"
_INTERNAL = re.compile(rf"(?i)[^.]+|.*{_INTERNAL_SUFFIX}(?:\..*)?|{_INTERNAL_ADDRESS}")
_HOST_MARK = re.compile(rf"{_INTERNAL_SUFFIX}|\.\d+\.\d+\.\d|\.[a-z]+:\d")
# After the other schemes, such as s3 and hf, comes a bucket or an account.
_IN_URL = re.compile(
    r"://(?:(?<=http://)|(?<=https://)|(?<=ws://)|(?<=wss://)|(?<=tcp://)|(?<=grpc://)|(?<=ssh://)"
    r"|(?<=ftp://)|(?<=sql://)|(?<=redis://)|(?<=ray://)|(?<=oci://)|(?<=docker://))"
    rf"(?:[^\s/@\"?#,]*+@)?+({_NAME})"
)
# An image's name begins with its registry.
_REGISTRY = re.compile(rf"(?<![\w./-])([a-z0-9][\w.-]*{_INTERNAL_SUFFIX})(?::\d+)?/(?=\w)")
_BARE = re.compile(
    rf"(?<![^\W_]){HOST_SETTING}[\"']?(?:=|: *)[\"']?({_NAME})"
    rf"|(?<![\w.-])([a-z0-9][\w.-]*(?:{_INTERNAL_SUFFIX}(?![\w.-])|\.[a-z]{{2,}}(?=:\d{{4,5}}\b))"
    rf"|{_INTERNAL_ADDRESS}(?![\w.]))"
)
_IN_COMMAND = re.compile(
    rf"(?<!\S)--(?:[\w-]*[_-])?{HOST_SETTING}\s+({_NAME})"
    rf"|(?<![\w.-])ssh(?:\s+-[bcEFiJlLopR]\s+\S+|\s+-\S+)*+\s+((?:[\w.-]++@)?(?:{_NAME}))"
    rf"|(?<![\w./@:\[-])((?:[\w.-]++@)?[\w.-]{{2,}}+)(?=:\d{{4,5}}\b|:[/~](?!/))"
    r"|(?<![\w.-])(\d{1,3}(?:\.\d{1,3}){3})(?![\w.])"
)
# These say nothing about whose machine it is.
_PUBLIC = re.compile(
    r"(?i)localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\]|runs|models|(?:.*\.)?(?:huggingface\.co"
    r"|hf\.co|github\.com|githubusercontent\.com|pypi\.org|arxiv\.org|json-schema\.org|w3\.org"
    r"|api\.openai\.com|api\.anthropic\.com|sigstore\.dev)"
)


class Redactor:
    """Hides names in the texts of one report. Different names get different stand-ins.

    With `cites_sites`, the text may refer to any public site, as an advisory or a manual does, so
    only a host that is plainly internal counts.
    """

    def __init__(self, cites_sites: bool = False) -> None:
        self._cites_sites = cites_sites
        self._seen: dict[str, dict[str, int]] = defaultdict(dict)
        # This user's home may lie anywhere, and tools join its parts in many ways to name a file.
        self._home = [part for part in re.split(r"[/\\]", os.path.expanduser("~")) if part]
        joined = r"[/\\_-]{1,2}".join(map(re.escape, self._home))
        self._own_home = re.compile(rf"[/\\]?(?<![^\W_]){joined}(?![^\W_]|[.-]\w)")
        self._machine = socket.gethostname().partition(".")[0]
        self._own_host = re.compile(
            rf"(?<![^\W_])({re.escape(self._machine)}(?:\.[a-z][\w-]*+(?=\.))*)(?![^\W_])"
        )

    def _stand_in(self, mark: str, name: str) -> str:
        number = self._seen[mark].setdefault(name, len(self._seen[mark]) + 1)
        return mark if number == 1 else f"{mark}{number}"

    def homes(self, text: str, names_model: bool = False) -> str:
        """The text with `~` for each home folder.

        With `names_model`, a path keeps its last part, since that is how a model is recognised.
        """

        def hidden(match: re.Match[str]) -> str:
            if names_model and not match.string[match.end() :].strip("/\\"):
                return match[0]
            return self._stand_in("~", re.sub(r"[/\\_]+", "/", match[0]).strip("/"))

        if len(self._home) > 1 and self._home[-1] in text:
            text = self._own_home.sub(hidden, text)
        return _HOME.sub(hidden, text) if _HOME_MARK.search(text) else text

    def host(self, name: str) -> str:
        """What stands for a name that is known to be a host's."""
        return name if _PUBLIC.fullmatch(name) else f"[{self._stand_in('host', name)}]"

    def hosts(self, text: str) -> str:
        """The text with `[host]` for each host's name or address."""
        if "://" in text:
            text = self._hide(_IN_URL, text)
        is_assigned = not self._cites_sites and ("=" in text or ":" in text)
        if is_assigned or _HOST_MARK.search(text):
            text = self._hide(_REGISTRY if self._cites_sites else _BARE, text)
        # A machine may be called `ubuntu` or `eval`, which in a report means something else.
        if self._machine in text and re.search(r"[\d-]", self._machine):
            text = self._hide(self._own_host, text, always=True)
        return text

    def _hide(self, form: re.Pattern[str], text: str, always: bool = False) -> str:
        def hidden(match: re.Match[str]) -> str:
            start, end = match.span(match.lastindex or 0)
            if self._cites_sites and not always and not _INTERNAL.fullmatch(text[start:end]):
                return match[0]
            return (
                text[match.start() : start] + self.host(text[start:end]) + text[end : match.end()]
            )

        return form.sub(hidden, text)

    def addresses(self, text: str) -> str:
        """The text with `[e-mail]` for each e-mail address."""
        if "@" not in text:
            return text
        return _EMAIL.sub(lambda match: f"[{self._stand_in('e-mail', match[0])}]", text)

    def text(self, text: str, names_model: bool = False) -> str:
        """The text without homes, hosts and e-mail addresses."""
        return self.addresses(self.hosts(self.homes(text, names_model)))

    def command(self, argv: Sequence[str]) -> Iterator[str]:
        """Each argument of a command likewise. Whatever may be a host is taken for one."""
        # A host may follow its flag. This separator is a blank to the patterns.
        joined = "\x1f".join(argument.replace("\x1f", " ") for argument in argv)
        for argument in self._hide(_IN_COMMAND, joined).split("\x1f")[: len(argv)]:
            yield self.host(argument) if argument == self._machine else self.text(argument)
