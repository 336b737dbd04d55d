"""Following a pickle as an unpickler would, with inert stand-ins for what it imports and builds.

Only what decides an import is kept: short texts, and enough of a joblib array to step over it.
Of saved state, only what could pick an attribute or a file is kept.
"""

import _compat_pickle
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

from attest.core.evidence.kinds.model_scan.imports import is_only_restored
from attest.scanning.examiner import Seen, Unreadable, note
from attest.scanning.formats import picks
from attest.scanning.formats.allowance import Allowance
from attest.scanning.formats.opcodes import LONGEST_TEXT, OTHER, Invalid, Long, Reader, is_opcode
from attest.scanning.formats.picks import Reach, Texts

#: Imports of one scanned file
MOST_IMPORTS = 5_000
_MOST_STACKED = 2_000_000
_MOST_SLOTS = 2**25
_MOST_KEPT = 200_000
# So many recent values are remembered whole, on the stack and in the memo.
_RECENT = 16_384
_LONGEST_TUPLE = 12

FROM_BYTES = "torch.storage:_load_from_bytes"
_ARRAY = "joblib.numpy_pickle:NumpyArrayWrapper"
# It calls its first argument and sets attributes on the result, where no BUILD shows it.
_SUBCLASS = "torch._tensor:_rebuild_from_type_v2"
_ALIGNMENT = "numpy_array_alignment_bytes"
# Objects that name another file, and the field that does.
_NEEDS = {
    "torch.distributed.checkpoint.filesystem:_StorageInfo": "relative_path",
    "joblib.numpy_pickle:NDArrayWrapper": "filename",
    "joblib.numpy_pickle:ZNDArrayWrapper": "filename",
}
_WHOLE = frozenset(["shape", *picks.FIELD_NAMES])
_FIELDS = _WHOLE | {"dtype", "tz", "allow_mmap", _ALIGNMENT, "offset", "length", *_NEEDS.values()}
# Python saves a time zone as getattr(ZoneInfo, "_unpickle")(name, True).
_GETATTR, _ZONE, _NEW_ZONE = "builtins:getattr", "zoneinfo:ZoneInfo", "zoneinfo:ZoneInfo._unpickle"
_ZONE_MODULES = ("datetime:", "dateutil.", "pytz:", "zoneinfo:")
# pandas hands a class to one of these, which makes an empty object or an index from settings.
_NEW_EMPTY = re.compile(r"pandas\._libs\.\w+:__pyx_unpickle_\w+")
_NEW_INDEX = re.compile(r"pandas\.core\.indexes\.\w+:_new_\w*Index")
_WORDS = ("latin1", "subclass", "order", "_unpickle", "data", "name", *picks.PREDICTIONS)
# These are not listed, and count as imports only where they have no ordinary use.
_UNLISTED = (FROM_BYTES, _GETATTR)
_WATCHED = (*_UNLISTED, _ARRAY, _SUBCLASS)
_FORGOTTEN = object()
# A key that marks a dictionary whose fields may not be what they seem.
_UNSURE = ""
# The key under which a dictionary keeps the stand-in for all its keys.
_KEYS = " "


@dataclass(slots=True, frozen=True)
class Name:
    """An imported `module:name`, which stands in for the class or function."""

    text: str
    # Whether it is harmless only where an ordinary pickle puts it.
    watched: bool


@dataclass(slots=True)
class _Made:
    """What calling a name returned."""

    by: Name
    code: str = ""  # For a NumPy type, such as "f8".
    built: bool = False
    item_bytes: int | None = None  # 0 and up, or -1 if the items are Python objects.


@dataclass
class Walk:
    """The state of one pass through a file, as one kind of loader would read it."""

    reader: Reader
    seen: Seen
    left: Allowance
    # Examines the start of a torch file that lies in a value, and says whether that sufficed.
    nested: Callable[[bytes], bool]
    as_joblib: bool = True
    # Whether this pass misreads the file on purpose, so that failing in an array's data is normal.
    is_misreading: bool = False
    # Whether a loader that is not joblib would read on, into an array.
    forks: bool | None = None
    # The type and length of each torch storage, by key.
    storages: dict[object, tuple[Name, int]] = field(default_factory=dict)


class Unpickler:
    """Follows pickles without running them. Its memo lasts across `load`s, as a real one's."""

    def __init__(self, walk: Walk, *, in_array: bool = False) -> None:
        self.walk, self.seen, self.in_array = walk, walk.seen, in_array
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, object] = {}
        self.filled, self.slots, self.crowded = bytearray(), 0, 2 * _RECENT
        self.wanted = {*_FIELDS, *_WORDS}
        # For each watched name, how often it came onto the stack without an ordinary use.
        self.loose: Counter[str] = Counter()
        self.far_slots: set[int] = set()
        # A class, a field that picks an attribute, and its value, which may grow until the end.
        self.picked: list[tuple[str, str, object]] = []
        # Whether such a class has been imported, and whether a forgotten value has been changed.
        self.may_pick = self.changed_unseen = False
        self.protocol = 0
        self.names_from_stack = False

    def load(self) -> object:
        """Follow one pickle, noting what it imports, and return a stand-in for its value."""
        stack, count = self.stack, 0
        stack.clear()
        self.marks.clear()
        self.protocol = 0
        try:
            for count, (opcode, argument) in enumerate(self.walk.reader.opcodes(), 1):
                if opcode == "VALUE":
                    stack.append(argument)
                    if type(argument) is str and "dateutil/" in argument:
                        picks.check_zone(self.seen, argument)
                    elif type(argument) is Long and argument.encoding:
                        picks.check_zone(self.seen, argument.head.decode("latin-1"))
                else:
                    _STEPS[opcode](self, argument)
                if not count % _RECENT:
                    self._tidy()
            return self._pop()
        except IndexError:
            raise Invalid from None
        finally:
            self._report_loose()
            self.walk.left.spend(opcodes=count % _RECENT + 10)

    def _report_loose(self) -> None:
        for name, key, value in self.picked:
            picks.check_field(self.seen, name, key, OTHER if self.changed_unseen else value)
        self.walk.left.spend(opcodes=len(self.picked))
        for name in +self.loose:
            if name in _UNLISTED:
                self.seen.imports.add(name)
            else:
                note(self.seen.code, f"uses {name} other than to restore a saved object")

    def _tidy(self) -> None:
        """Bound the memory. A forgotten value that turns out to matter leaves the file unread."""
        self.walk.left.spend(opcodes=_RECENT)
        old = slice(-2 * _RECENT, -_RECENT)
        self.stack[old] = [
            v if isinstance(v, Name | _Made) else _FORGOTTEN for v in self.stack[old]
        ]
        if len(self.memo) > self.crowded:
            slots = list(self.memo.items())
            self.memo = {slot: value for slot, value in slots[:-_RECENT] if self._lasts(value)}
            self.memo.update(slots[-_RECENT:])
            self.crowded = len(self.memo) + 2 * _RECENT
        kept = len(self.memo) + len(self.far_slots) + len(self.picked)
        if len(self.stack) + len(self.marks) > _MOST_STACKED or kept > _MOST_KEPT:
            raise Unreadable("has a pickle that holds too many values at once")

    def _lasts(self, value: object) -> bool:
        if isinstance(value, str):
            return value in self.wanted
        if isinstance(value, _Made):
            has_room = self.crowded < _MOST_KEPT // 2  # Each NumPy text has a type of its own.
            return (
                value.by.watched
                or (bool(value.code) and (has_room or value.code[0] not in "US"))
                or (has_room and _is_zone(value))
            )
        return isinstance(value, Name) or bool(_watched(value))

    def _pop(self) -> Any:
        if self.marks and self.marks[-1] >= len(self.stack):
            raise Invalid
        return self.stack.pop()

    def _pop_many(self, count: int) -> list[Any]:
        return [self._pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        start = self.marks.pop()
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _discard(self, _: object) -> None:
        if self.marks and self.marks[-1] == len(self.stack):
            self.marks.pop()
        else:
            self.stack.pop()

    def _put(self, slot: int) -> None:
        if slot < 0:
            raise Invalid
        self.memo[slot] = self.stack[-1]
        if slot >= _MOST_SLOTS:
            self.far_slots.add(slot)
            return
        if slot >= len(self.filled):
            self.walk.left.spend(opcodes=(slot - len(self.filled)) // 256)
            self.filled += bytes(slot + 256 - len(self.filled))
        self.slots += not self.filled[slot]
        self.filled[slot] = 1

    def _push_again(self, value: object) -> None:
        if type(value) is dict:
            value[_UNSURE] = True  # It may now be changed where we cannot see.
        if type(value) in (dict, Texts):
            _texts(value).share()
        for name in _watched(value):
            self.loose[name] += 1
        self.stack.append(value)

    def _import(self, module: object, name: object) -> Name:
        if self.walk.is_misreading and _is_noise(module):
            raise Invalid
        if not isinstance(module, str) or not isinstance(name, str):
            self._unnamed(module, name)
            return Name("", watched=False)
        self.wanted.update((module, name))
        if self.protocol < 3:
            renamed = (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
            module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
        text = printable(f"{module}:{name}")
        watched = text in _WATCHED or is_only_restored(text) or text in picks.FIELDS
        self.may_pick |= text in picks.FIELDS
        self.loose[text] += watched
        if text not in _UNLISTED:
            add_import(self.seen, text)
        return Name(text, watched)

    def _unnamed(self, module: object, name: object) -> None:
        if any(part is _FORGOTTEN or isinstance(part, Long) for part in (module, name)):
            note(self.seen.unread, "imports a name that could not be followed")
        elif self.walk.is_misreading and isinstance(name, str):
            add_import(self.seen, printable(f"?:{name}"))
        elif (danger := ("computed-import", "computes what to import")) not in self.seen.dangers:
            self.seen.dangers.append(danger)

    def _stack_global(self, _: object) -> None:
        self.names_from_stack = True
        self.stack.append(self._import(*self._pop_many(2)))

    def _extension(self, _: object) -> None:
        if self.walk.is_misreading:
            raise Invalid  # No code is registered unless the loading program does so.
        note(self.seen.unread, "imports by an extension code, which only its loader can resolve")
        self.stack.append(Name("", watched=False))

    def _call(self, callee: object, arguments: object) -> None:
        self.stack.append(self._result(callee, arguments))

    def _result(self, callee: object, arguments: object) -> object:
        if not isinstance(callee, Name):
            note(self.seen.code, "calls an object that it has built")
            return OTHER
        match callee.text, arguments:
            case "copyreg:_reconstructor", (Name() as made, Name("builtins:object"), None):
                return self._new(made, ())
            case "_codecs:encode", (str() | Long() as text, "latin1"):
                return _latin1(text)
            case "numpy:dtype", (str(code), _, _):
                return _Made(callee, code)
            case "numpy._core._internal:_convert_to_stringdtype_kwargs", _:
                return _Made(callee, "T", built=True, item_bytes=-1)
            case name, (Name(rebuild), Name(), _, _) if name == _SUBCLASS:
                self.loose[name] -= rebuild.startswith("torch._utils:_rebuild_")
            case name, (bytes() | Long(encoding=None) as data,) if name == FROM_BYTES:
                self.loose[name] -= self.walk.nested(data.head if isinstance(data, Long) else data)
            case name, (Name(kind), "_unpickle") if (name, kind) == (_GETATTR, _ZONE):
                self.loose.subtract([_GETATTR, _ZONE])
                return Name(_NEW_ZONE, watched=False)  # It opens nothing but the zone database.
            case "copyreg:_reconstructor", (Name(_, False) as made, Name("datetime:tzinfo"), _):
                return _Made(made)
            case "dateutil.tz.tz:tzfile" as name, (None, _):
                self.loose[name] -= 1
            case name, (Name(kind, True), _, None) if _NEW_EMPTY.fullmatch(name):
                self.loose[kind] -= kind.startswith("pandas")
            case name, (Name(kind, True), dict(settings)) if _NEW_INDEX.fullmatch(name):
                is_plain = _is_zone(settings.get("tz")) and not {_UNSURE, "dtype"} & settings.keys()
                self.loose[kind] -= is_plain and kind.startswith("pandas")
        # A function may return its argument, whose state must then still be checked.
        for given in arguments if self.may_pick and type(arguments) is tuple else ():
            if _picks(given):
                return given
        return _Made(Name(callee.text, watched=False) if callee.watched else callee)

    def _new(self, kind: object, *arguments: object) -> object:
        if not isinstance(kind, Name):
            return self._result(kind, OTHER)
        if kind.watched and kind.text not in _WATCHED and arguments == ((),):
            self.loose[kind.text] -= 1
            return _Made(Name(kind.text, watched=False))
        return _Made(kind)

    def _instance(self, items: list[Any]) -> None:
        if len(items) == 1 and isinstance(items[0], Name) and items[0].text == _ARRAY:
            self.stack.append(_Made(items[0]))
        else:
            self._call(items[0], _tuple(items[1:]))

    def _set_items(self, items: list[Any]) -> None:
        if type(target := self._changed()) is dict:
            self._add_texts(_texts(target), items[::2])
            for key, value in zip(items[::2], items[1::2], strict=False):
                if type(key) is not str:
                    target[_UNSURE] = True
                elif key in _FIELDS:
                    target[key] = _flat(value) if key in _WHOLE else _atom(value)
                elif len(items) <= 128 and len(self.wanted) < _RECENT:
                    self.wanted.add(key)  # The next object of this kind fetches it from the memo.
        elif isinstance(target, Texts):
            target.add([OTHER])
        elif _picks(target):  # To set an item of a ParameterDict is to set an attribute.
            self._hold(target.by.text, None)

    def _append(self, items: list[Any]) -> None:
        if type(target := self._changed()) is Texts:
            self._add_texts(target, items)

    def _add_texts(self, texts: Texts, items: list[Any]) -> None:
        if self.may_pick:
            texts.add(map(_as_text, items))
        elif items:  # A class comes before its state, so no ordinary pickle uses these.
            texts.reach = Reach.ANYTHING

    def _hold(self, name: str, state: object) -> None:
        for key in picks.FIELDS[name]:
            value = state.get(key) if type(state) is dict and _UNSURE not in state else OTHER
            if value is not None:
                self.picked.append((name, key, value))

    def _changed(self) -> Any:
        self.changed_unseen |= self.stack[-1] is _FORGOTTEN
        if isinstance(target := self.stack[-1], Name) and target.text:
            note(self.seen.code, "alters a class or function that it imports")
        return target

    def _dict(self, _: object) -> None:
        items = self._pop_marked()
        self.stack.append({})
        self._set_items(items)

    def _list(self, _: object) -> None:
        items = self._pop_marked()
        self.stack.append(Texts())
        self._append(items)

    def _persistent(self, _: object) -> None:
        match self._pop():
            case (_, Name() as kind, key, _, int(length), *_):
                if len(self.walk.storages) < _MOST_KEPT:
                    self.walk.storages.setdefault(str(key)[:40], (kind, length))
        self.stack.append(OTHER)

    def _build(self, _: object) -> None:
        state, target = self._pop(), self._changed()
        if target is _FORGOTTEN:
            note(self.seen.unread, "changes an object that could not be followed")
        if not isinstance(target, _Made):
            return
        first, target.built = not target.built, True
        if target.code:
            target.item_bytes = _item_bytes(target.code, state) if first else None
        elif target.by == Name(_ARRAY, watched=True):
            self.loose[_ARRAY] -= 1
            if self.walk.as_joblib and not self.in_array:
                self._skip_array(state if first else None)
                self.stack[-1] = OTHER
        elif target.by.text in picks.FIELDS:
            self._hold(target.by.text, state)
        elif target.by.text in _NEEDS and type(state) is dict:
            path, ends = (
                state.get(_NEEDS[target.by.text]),
                (state.get("offset"), state.get("length")),
            )
            if isinstance(path, str) and len(self.seen.needs) < _MOST_KEPT:
                path, end = printable(path), sum(part for part in ends if isinstance(part, int))
                self.seen.needs[path] = max(end, self.seen.needs.get(path, 0))

    def _skip_array(self, state: object) -> None:
        """joblib writes an array's items into the middle of the pickle."""
        reader = self.walk.reader
        reader.leave_frame()
        if self.walk.forks is None:
            self.walk.forks = is_opcode(reader.peek(1))
        match state:
            case {"": _}:
                pass
            case {"dtype": _Made(item_bytes=-1), "allow_mmap": 0 | False}:
                Unpickler(self.walk, in_array=True).load()
                return
            case {"dtype": _Made(item_bytes=int(size)), "shape": tuple(shape), **rest}:
                aligned = rest.get(_ALIGNMENT)
                if aligned in (None, 16) and all(type(n) is int and n >= 0 for n in (size, *shape)):
                    padding = reader.number(1) if aligned else 0
                    if padding <= 16:
                        reader.skip(padding + size * prod(shape))
                        return
        raise Unreadable("has a joblib array whose size could not be told")

    def _declare(self, protocol: int) -> None:
        if protocol > 5:
            if self.walk.is_misreading:
                raise Invalid
            raise Unreadable(f"uses pickle protocol {protocol}, which is not known")
        self.protocol = protocol


_STEPS: dict[str, Callable[[Unpickler, Any], object]] = {
    "PROTO": Unpickler._declare,
    "FRAME": lambda u, _: None,
    "READONLY_BUFFER": lambda u, _: None,
    "MARK": lambda u, _: u.marks.append(len(u.stack)),
    "POP": Unpickler._discard,
    "POP_MARK": lambda u, _: u._pop_marked(),
    "DUP": lambda u, _: u._push_again(u.stack[-1]),
    "GET": lambda u, slot: u._push_again(u.memo.get(slot, _FORGOTTEN)),
    "PUT": Unpickler._put,
    "MEMOIZE": lambda u, _: u._put(u.slots + len(u.far_slots)),
    "TUPLE": lambda u, _: u.stack.append(_tuple(u._pop_marked())),
    "TUPLE1": lambda u, _: u.stack.append((_atom(u._pop()),)),
    "TUPLE2": lambda u, _: u.stack.append(_tuple(u._pop_many(2))),
    "TUPLE3": lambda u, _: u.stack.append(_tuple(u._pop_many(3))),
    "LIST": Unpickler._list,
    "FROZENSET": lambda u, _: u.stack.append(_atom(tuple(u._pop_marked()))),
    "APPEND": lambda u, _: u._append([u._pop()]),
    **dict.fromkeys(["APPENDS", "ADDITEMS"], lambda u, _: u._append(u._pop_marked())),
    "DICT": Unpickler._dict,
    "SETITEM": lambda u, _: u._set_items(u._pop_many(2)),
    "SETITEMS": lambda u, _: u._set_items(u._pop_marked()),
    "GLOBAL": lambda u, pair: u.stack.append(u._import(*pair)),
    "STACK_GLOBAL": Unpickler._stack_global,
    **dict.fromkeys(["EXT1", "EXT2", "EXT4"], Unpickler._extension),
    "REDUCE": lambda u, _: u._call(*u._pop_many(2)),
    "INST": lambda u, pair: u._instance([u._import(*pair), *u._pop_marked()]),
    "OBJ": lambda u, _: u._instance(u._pop_marked()),
    "NEWOBJ": lambda u, _: u.stack.append(u._new(*u._pop_many(2))),
    "NEWOBJ_EX": lambda u, _: u.stack.append(u._new(*u._pop_many(3))),
    "BUILD": Unpickler._build,
    "PERSID": Unpickler._persistent,
}


def add_import(seen: Seen, name: str) -> None:
    """Record a name that loading would import, within the limit on their number."""
    if name not in seen.imports and len(seen.imports) >= MOST_IMPORTS:
        raise Unreadable(f"imports more than {MOST_IMPORTS:,} names")
    seen.imports.add(name)


def printable(text: str) -> str:
    """Text from a file with its control characters escaped, cut to the length of a name."""
    return (text if text.isprintable() else ascii(text)[1:-1])[: 2 * LONGEST_TEXT + 1]


def _is_noise(module: object) -> bool:
    """Whether no module can have this name."""
    text = module.head.decode("utf-8", "replace") if isinstance(module, Long) else module
    return isinstance(text, str) and re.search(r"[\x00-\x1f]", text) is not None


def _atom(value: object) -> object:
    """Drop a container that lies in another, so that no value that is kept can be large."""
    return OTHER if type(value) in (tuple, Texts, dict) else value


def _flat(value: object) -> object:
    """A field's value with no container in it. A dictionary stands for its keys."""
    if type(value) is tuple:
        return tuple(_as_text(_atom(item)) for item in value)
    return _texts(value) if type(value) is dict else _as_text(value)


def _as_text(value: object) -> object:
    """None for an import or a NumPy type, since neither can name an attribute."""
    return None if type(value) is Name or (type(value) is _Made and value.code) else value


def _texts(container: Any) -> Texts:
    if type(container) is dict and _KEYS not in container:
        container[_KEYS] = Texts()
    texts: Texts = container[_KEYS] if type(container) is dict else container
    return texts


def _picks(value: object) -> bool:
    return type(value) is _Made and value.by.text in picks.FIELDS


def _is_zone(value: object) -> bool:
    return value is None or (type(value) is _Made and value.by.text.startswith(_ZONE_MODULES))


def _tuple(items: list[object]) -> object:
    if len(items) > _LONGEST_TUPLE:
        return OTHER
    if len(items) == 2 and type(items[0]) is Name and type(items[1]) is dict:
        return tuple(items)  # A class, and the settings of an index.
    return tuple(OTHER if type(v) is Long and len(items) > 2 else _atom(v) for v in items)


def _watched(value: object) -> list[str]:
    if type(value) is tuple:
        return [item.text for item in value if type(item) is Name and item.watched]
    name = value.by if type(value) is _Made else value
    return [name.text] if type(name) is Name and name.watched else []


def _latin1(text: str | Long) -> object:
    """Before protocol 3, bytes are written as a call that encodes a text."""
    try:
        if isinstance(text, str):
            return text.encode("latin-1")
        # The cut may fall inside a character.
        head = text.head.decode(text.encoding or "ascii", "replace").partition("\ufffd")[0]
        return Long(head.encode("latin-1"), None)
    except UnicodeError:
        return OTHER


def _item_bytes(code: str, state: object) -> int | None:
    match re.fullmatch(r"([biufcmMOSUV])([0-9]{1,10})", code), state:
        case re.Match() as found, (3 | 4, _, None, _, _, int(size), _, int(flags), *_):
            if flags & 1:
                return -1 if found[1] in "OV" else None
            if found[1] in "SUV":
                return size if size == int(found[2]) * (4 if found[1] == "U" else 1) else None
            return int(found[2]) if size == -1 and found[1] != "O" else None
    return None
