"""Saved text that picks an attribute, a method or a time zone's file, and which such text is safe.

scripts/allow_list.py finds the classes whose state does so, and the fields in which it lies.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from attest.core.evidence.kinds.model_scan import allowed_names
from attest.scanning.examiner import Seen, note

PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "auto", "drop")
# pandas hands what follows this prefix to dateutil, which opens it if it is a path.
_ZONE_FILE = re.compile(r"(?:\A|\[\w+, )dateutil/(?:[:/\\]|\w:|.*\.\.)", re.DOTALL)
_OWN = frozenset(allowed_names.OWN_ATTRIBUTES.split())


class Reach(IntEnum):
    """The most that a value can reach, if it is taken as the name of an attribute."""

    PREDICTION = 0
    # Only what the file itself put on the object.
    STATE = 1
    # Also methods, but not Python's special attributes.
    PUBLIC = 2
    ANYTHING = 3


def _fields() -> dict[str, dict[str, Reach]]:
    found: dict[str, dict[str, Reach]] = {}
    for name, *fields in map(str.split, allowed_names.PICKS.strip().splitlines()):
        # A torch module hands out what it picks. An estimator takes it as an array or a type.
        most = Reach.STATE if name.startswith("torch.") else Reach.PUBLIC
        found[name] = dict.fromkeys(fields, most)
    for name, *fields in map(str.split, allowed_names.CALLS.strip().splitlines()):
        found.setdefault(name, {}).update(dict.fromkeys(fields, Reach.PREDICTION))
    return found


# For each class, the fields that pick an attribute, and how far each may reach.
FIELDS = _fields()
FIELD_NAMES = frozenset(field for fields in FIELDS.values() for field in fields)


@dataclass(slots=True, eq=False)
class Texts:
    """Stands in for a list, or for a dictionary's keys. A list of lists counts as its texts."""

    reach: Reach = Reach.PREDICTION
    # Whether something else holds it too, and so could change it.
    is_shared: bool = False
    outer: "Texts | None" = None
    has_inner: bool = False

    def add(self, items: Iterable[object]) -> None:
        """Take more items. The list that this one lies in reaches as far as it does."""
        for item in items:
            if self.reach == Reach.ANYTHING:
                break
            if not isinstance(item, Texts):
                self.reach = max(self.reach, reach_of(item))
            elif item.is_shared or item.has_inner or self.outer:
                self.reach = Reach.ANYTHING
            else:
                item.outer, self.has_inner, self.reach = self, True, max(self.reach, item.reach)
        if self.outer:
            self.outer.reach = max(self.outer.reach, self.reach)

    def share(self) -> None:
        """Record that the pickle has fetched it again."""
        self.is_shared = True
        if self.outer:
            self.outer.is_shared = True


def reach_of(value: object) -> Reach:
    """How far a value reaches. Anything but plain text may have been computed."""
    if isinstance(value, Texts):
        return value.reach
    if isinstance(value, tuple):
        return max(map(reach_of, value), default=Reach.PREDICTION)
    if value is None or value in PREDICTIONS:
        return Reach.PREDICTION
    if not isinstance(value, str) or value.startswith("__") or ".__" in value:
        return Reach.ANYTHING
    return Reach.PUBLIC if value in _OWN else Reach.STATE


def check_field(seen: Seen, name: str, field: str, value: object) -> None:
    """Note a class as code if this field of its state reaches further than a saved one does."""
    most, kind = FIELDS[name][field], name.partition(":")[2]
    # torch modules write into lists that they hold. Estimators share theirs, and only read them.
    may_change = most == Reach.STATE and isinstance(value, Texts) and value.is_shared
    if reach_of(value) <= most and not may_change:
        return
    if most > Reach.PREDICTION:
        note(
            seen.code, f"has a {kind} whose saved state may pick an attribute that is not its data"
        )
    else:
        kind = "scorer" if kind.endswith("Scorer") else kind
        note(seen.code, f"has a {kind} that may call a method other than a prediction")


def check_zone(seen: Seen, text: str) -> None:
    """Note a text that pandas would take for the path of a time zone."""
    if _ZONE_FILE.search(text):
        note(seen.code, "has a time zone that names a file to open")
