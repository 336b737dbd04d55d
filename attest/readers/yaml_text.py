"""YAML as dicts, lists and text, within limits. No scalar is converted, so `010` is not 8."""

from itertools import count

import yaml

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.parsing import too_deep
from attest.core.common.text import cause, shorten
from attest.readers.report_file import ReportFile

_OWN_TAGS = "tag:yaml.org,2002:"
_SPELLINGS = {"~": "null", ".nan": "nan", ".inf": "inf", "-.inf": "-inf"}


def parse_yaml(source: ReportFile) -> object:
    """The file's one document. A duplicate key, or an object of Python's, is refused."""
    limits.check_size(source.name, source.size, limits.YAML_BYTES, "Save it as JSON or CSV.")
    name, seen = source.name, count()

    def convert(node: yaml.Node, depth: int) -> object:
        # An alias is counted each time that it is used.
        limits.check_count(name, next(seen), limits.TABLE_ROWS, "YAML values")
        place = f"{name}, line {node.start_mark.line + 1}"
        if depth > limits.NESTING:
            raise too_deep(name)
        if node.tag.startswith(f"{_OWN_TAGS}python/") and not node.tag.endswith("/tuple"):
            raise InputError(
                f"{place}: it holds an object of Python's, such as a NumPy number.",
                "Convert each number with float(), and write the file with yaml.safe_dump.",
            )
        if isinstance(node, yaml.ScalarNode):
            return _SPELLINGS.get(node.value.lower(), node.value.encode(errors="replace").decode())
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        found: dict[str, object] = {}
        for key_node, value in node.value:
            if (key := str(convert(key_node, depth + 1))) in found:
                raise InputError(
                    f"{name} has the duplicate key {shorten(key, 80)!r} at line "
                    f"{key_node.start_mark.line + 1}, so it is ambiguous.",
                    "Remove one of them.",
                )
            found[key] = convert(value, depth + 1)
        return found

    try:
        root = yaml.compose(source.text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InputError(
            f"{name} is not valid YAML: {cause(error)}.", "Correct that line, or save it as JSON."
        ) from None
    except RecursionError:
        raise too_deep(name) from None
    return None if root is None else convert(root, 0)
