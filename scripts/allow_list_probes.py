"""Trying what a pickle can do with a listed name, on harmless values, under an audit hook.

A name is called with a probe in each argument. An ordinary object is rebuilt with a probe in each
text of its state, and then used. A probe is a made-up attribute or module, or a path in a temporary
folder. Each name is tried in a process of its own, whose hook blocks whatever it records.
"""

import copy
import gc
import inspect
import io
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from inotify_simple import INotify, flags

PROBE = "attest_probe"
SECONDS, MEMORY_BYTES = 120, 2**34
# Blocked whatever their arguments are, and so is opening any file to write.
_STARTS = ("socket.connect", "socket.bind", "socket.send", "socket.get", "subprocess.", "os.system")
_STARTS += ("os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.kill")
_WRITES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink", "os.truncate")
_EFFECTS = {
    **dict.fromkeys(["open", "os.listdir", "os.scandir", "ctypes.dlopen", *_WRITES], "opens"),
    "import": "imports",
    "exec": "runs",
    "probe.pick": "picks",
    "probe.call": "calls",
}
_MOST_FORMS = 4
_PREDICTING = ("predict", "predict_proba", "transform")


class Finding(NamedTuple):
    """What a probe made a name do. `field` is the part of its state, or "" for a call."""

    field: str
    effect: str


class Blocked(Exception):
    """Raised in place of what the hook stopped."""


class _Attribute:
    """Python has no audit event for looking an attribute up, so this one raises its own."""

    def __get__(self, *_: object) -> Callable[..., None]:
        sys.audit("probe.pick", PROBE)
        return lambda *_, **__: sys.audit("probe.call", PROBE)


class _Watch:
    """The hook and the probes. It cannot be undone, so it is only made in a child process."""

    def __init__(self, folder: str, report: Callable[[Finding], None]) -> None:
        self.report, self.field, self.files = report, "", INotify()
        path = Path(folder, f"{PROBE}.data")
        path.touch()
        zone = f"dateutil/{path}"
        self.texts = (PROBE, f"{PROBE}.{PROBE}", str(path), zone, f"datetime64[ns, {zone}]")
        # Native code opens files without an audit event.
        self.files.add_watch(folder, flags.OPEN | flags.CREATE)
        os.chdir(folder)
        gc.get_referents(vars(object))[0][PROBE] = _Attribute()
        # `import_module` has no event either.
        finder = SimpleNamespace(find_spec=lambda name, *_: sys.audit("import", name))
        sys.meta_path.insert(0, finder)
        sys.dont_write_bytecode = True
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_STARTS):
            self.report(Finding(self.field, "starts"))
            raise Blocked
        if event not in _EFFECTS:
            return
        subject = str(getattr(arguments[0], "co_names", arguments[0]))
        # Python looks for a codec only among its own.
        if PROBE in subject and not subject.startswith("encodings."):
            self.report(Finding(self.field, _EFFECTS[event]))
            if event != "probe.pick":  # What it picks is ours, and shows whether it is then called.
                raise Blocked
        if event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            raise Blocked

    def attempt(self, field: str, make: Callable[[], Any], uses: Sequence[Any] = ()) -> None:
        """Make an object, and do to it what the rest of a pickle could, and then `uses`."""
        self.field = field
        with suppress(Exception):
            made = make()
            for use in (dict, str, hash, copy.copy, *uses):
                with suppress(Exception):
                    use(made)
        if self.files.read(timeout=0):
            self.report(Finding(field, "opens"))


class Saved(NamedTuple):
    """An object as a pickle holds it."""

    make: Any
    arguments: tuple[Any, ...]
    state: Any = None


def saved_forms(objects: Iterable[Any]) -> dict[Any, list[Saved]]:
    """How these objects and all within them are saved, by the class or function that makes each."""
    forms: dict[Any, dict[object, Saved]] = defaultdict(dict)

    class Recorder(pickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            with suppress(TypeError):  # Classes and functions are saved by name.
                if isinstance(reduced := thing.__reduce_ex__(4), tuple):
                    saved = Saved(*reduced[:3])
                    is_generic = getattr(saved.make, "__module__", None) == "copyreg"
                    for maker in [type(thing)] if is_generic else [type(thing), saved.make]:
                        forms[maker].setdefault((type(thing), _fields(saved.state)), saved)
            return NotImplemented

    for thing in objects:
        Recorder(io.BytesIO(), 4).dump(thing)
    return {maker: list(kinds.values()) for maker, kinds in forms.items()}


def forms_of(thing: Any, forms: dict[Any, list[Saved]]) -> list[Saved]:
    """A few saved forms to try. A class that has none borrows its subclasses' states."""
    if thing in forms or not inspect.isclass(thing):
        return forms.get(thing, [])[:_MOST_FORMS]
    below = (kind for kind in forms if inspect.isclass(kind) and issubclass(kind, thing))
    states = [forms[kind][0].state for kind in below]
    return [Saved(thing.__new__, (thing,), state) for state in states if type(state) is dict][:2]


def _fields(state: Any) -> tuple[Any, ...]:
    return tuple(state) if isinstance(state, dict) else ()


def _with_text(value: Any, text: str, depth: int = 2) -> Any:
    """The value with the probe for each text in it. A dictionary gains it as a key."""
    if isinstance(value, list | tuple) and depth and len(value) < 30:
        return (list if isinstance(value, list) else tuple)(
            _with_text(item, text, depth - 1) if item is not None else None for item in value
        )
    if isinstance(value, dict):
        return {**{key: _with_text(item, text, 0) for key, item in value.items()}, text: None}
    return text if value is None or isinstance(value, str) else value


def _each_part(whole: Any, text: str) -> Iterator[tuple[str, Any]]:
    """Copies of a state or of arguments, each with the probe in one part, and that part's name."""
    if isinstance(whole, dict):
        for key, value in whole.items():
            if (changed := _with_text(value, text)) is not value:
                yield str(key), {**whole, key: changed}
    elif isinstance(whole, tuple):
        for place, value in enumerate(whole[:30]):
            inner = [part for _, part in _each_part(value, text)] if type(value) is dict else []
            for part in (text, _with_text(value, text), *inner):
                yield str(place), (*whole[:place], part, *whole[place + 1 :])
    elif whole is not None:
        yield "0", text


def _restore(saved: Saved) -> Any:
    made = saved.make(*saved.arguments)
    if hasattr(made, "__setstate__") and saved.state is not None:
        made.__setstate__(saved.state)
    elif saved.state is not None:
        vars(made).update(saved.state)
    return made


def _calls(thing: Any, text: str) -> Iterator[Callable[[], Any]]:
    for count in range(1, 5):
        yield partial(thing, *[text] * count)
        for filler in ([], b"1", None):
            yield partial(thing, *[filler] * (count - 1), text)
    with suppress(ValueError, TypeError):  # Compiled code may have no signature.
        parameters = inspect.signature(thing).parameters
        required = [n for n, p in parameters.items() if p.default is p.empty and p.kind == 1]
        for name, parameter in parameters.items():
            if isinstance(parameter.default, int | float):
                continue
            for filler in (2, [0]) if required else (None,):
                yield partial(thing, **{**dict.fromkeys(required, filler), name: text})
            yield partial(thing, [0], **{name: text})


def _uses(saved: Saved, inputs: Sequence[Any]) -> Iterator[Callable[[Any], Any]]:
    """Reading each property, and each way to predict that works on the ordinary object."""
    for kind in type(_restore(saved)).__mro__:
        yield from (part.fget for part in vars(kind).values() if isinstance(part, property))
    for method in (*_PREDICTING, "__call__"):
        for data in inputs:
            use = partial(lambda method, data, made: getattr(made, method)(data), method, data)
            with suppress(Exception):
                use(_restore(saved))
                yield use
                break


def _try(thing: Any, forms: Sequence[Saved], inputs: Sequence[Any], watch: _Watch) -> None:
    for saved in forms:
        try:
            uses = list(_uses(saved, inputs))
        except Exception:  # The state was borrowed from a subclass, and this class refuses it.
            continue
        if isinstance(saved.state, dict):
            # A state setter may read fields that only older releases wrote.
            code = getattr(getattr(thing, "__setstate__", None), "__code__", None)
            read = [c for c in getattr(code, "co_consts", ()) if str(c).isidentifier() and c]
            for field in set(read) - saved.state.keys():
                for value in (PROBE, [[PROBE]]):
                    older = saved._replace(state={**saved.state, field: value})
                    watch.attempt(field, partial(_restore, older), uses)
        for text in watch.texts:
            for _, arguments in _each_part(saved.arguments, text):
                watch.attempt("", partial(_restore, saved._replace(arguments=arguments)))
            for field, state in _each_part(saved.state, text):
                restore = partial(_restore, saved._replace(state=state))
                watch.attempt(field, restore, uses if text == PROBE else ())


def probe(
    thing: Any, forms: Sequence[Saved], inputs: Sequence[Any] = (), *, call: bool = True
) -> set[Finding]:
    """What probes make a class or function do. `inputs` are data to predict from."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def child(folder: str) -> None:
        signal.alarm(SECONDS)
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        sys.stdout = sys.stderr = io.StringIO()
        watch = _Watch(folder, writer.send)
        for text in watch.texts if call else ():
            for make in _calls(thing, text):
                watch.attempt("", make)
        _try(thing, forms, inputs, watch)

    found = set()
    with tempfile.TemporaryDirectory() as folder, reader:
        process = context.Process(target=child, args=[folder])
        process.start()
        writer.close()
        with suppress(EOFError):
            while True:
                found.add(reader.recv())
        process.join()
    return found | ({Finding("", "crashes")} if process.exitcode else set())
