"""Whether a file holds plain results, and not settings, data or another tool's damaged report."""

import re
from collections.abc import Sequence

from attest.core.common.errors import InputError
from attest.readers.logged_names import TRAINING_DATA
from attest.readers.plain import names
from attest.readers.plain.meanings import SETTING, Meaning, meanings_of
from attest.readers.plain.trees import is_foreign, numbers_in_tree
from attest.readers.plain.values import Number
from attest.readers.plain.wide import headings_of, numbers_in_table
from attest.readers.report_file import ReportFile
from attest.readers.workbook import is_workbook
from attest.readers.yaml_text import parse_yaml

# A file with more settings than this for each score is a configuration that mentions a metric.
_SETTINGS_TO_A_SCORE = 3
_YAML = (".yaml", ".yml")
_PAIRS = re.compile(r"(?:\s*+\w[^:\n]*+: [^:\n]++)++\s*")
_YAML_KEY = re.compile(r"\b(\w{1,60}):")


def find_results(source: ReportFile, *, named: bool) -> list[Meaning] | None:
    """The file's numbers if they are results, or else None.

    A damaged file raises if the user `named` it, or if its name or header shows what it is.
    """
    if names.is_settings_file(source.stem):
        return None
    if source.looks_like_json or _is_yaml(source):
        numbers = _of_tree(source, named)
    else:
        numbers = _of_table(source, named)
    meanings = meanings_of(numbers, source)
    return meanings if _are_results(meanings, source, named) else None


def _is_yaml(source: ReportFile) -> bool:
    """A metrics.txt with lines such as `Accuracy: 0.9` is YAML too."""
    suffix = source.path.suffix.lower()
    listed = suffix == ".txt" and names.has(source.stem, "results")
    return suffix in _YAML or (listed and _PAIRS.fullmatch(source.head_text) is not None)


def _of_table(source: ReportFile, named: bool) -> list[Number]:
    if not (named or is_workbook(source) or source.path.suffix.lower() in (".csv", ".tsv")):
        return []
    headings, says_so = list(headings_of(source)), names.has(source.stem, "results")
    if not headings or not (says_so or any(map(names.may_be_metric, headings))):
        return []
    try:
        return numbers_in_table(source)
    except InputError:
        if named or any(map(names.is_metric, headings)):
            raise
        return []


def _of_tree(source: ReportFile, named: bool) -> list[Number]:
    says_so = named or names.has(source.stem, "results")
    try:
        if not _is_yaml(source):
            document = source.documents[0] if len(source.documents) == 1 else source.documents
        elif says_so or any(map(names.may_be_metric, _YAML_KEY.findall(source.head_text))):
            document = parse_yaml(source)
        else:
            return []
        return [] if is_foreign(document) else numbers_in_tree(document, source)
    except InputError:
        if says_so:
            raise
        return []


def _are_results(meanings: Sequence[Meaning], source: ReportFile, named: bool) -> bool:
    measured = [m for m in meanings if m.aside in (None, TRAINING_DATA) and not m.is_count]
    scores = [meaning for meaning in measured if not meaning.aside]
    settings = len({meaning.metric for meaning in meanings if meaning.aside == SETTING})
    says_so = names.has(source.stem, "results") or source.has_keys("_runtime")
    if any(meaning.number.measured is not None for meaning in scores):
        # Any data set has a row for each sample, and predictions have a `score`.
        headings = {meaning.metric for meaning in scores}
        headings -= set() if named or says_so else {"score", "loss"}
        return any(map(names.may_be_metric, headings))
    known = [meaning for meaning in measured if names.is_metric(meaning.metric)]
    if says_so or any(meaning.is_result for meaning in scores):
        others = [m for m in measured if _is_fraction(m) and (says_so or m.is_result)]
        # With no well-known name in it, it has to be mostly such numbers.
        own = {meaning.metric for meaning in measured}
        rest = settings + len(source.tally.unread) * (not any(map(names.may_be_metric, own)))
        return bool(known) or (bool(others) and len(own) + 1 >= rest)
    known = [meaning for meaning in known if meaning.number.value is not None]
    if settings > _SETTINGS_TO_A_SCORE * len(known):
        return False
    # A vocabulary gives the word `accuracy` a number too.
    if any(_is_fraction(meaning) or meaning.number.value in (0, 1) for meaning in known):
        return True
    if known:
        return not settings and 4 * len(known) >= len(meanings)
    return any(_is_fraction(m) and names.may_be_metric(m.metric) for m in scores)


def _is_fraction(meaning: Meaning) -> bool:
    return meaning.number.value is not None and not meaning.number.value.is_integer()
