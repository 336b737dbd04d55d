"""Which imports of a pickle are ordinary, and which are known to be dangerous.

A name is `module:name`, exactly as the file spells it. Only the first list lets anything through:
the second chooses the words for a name that would be denied anyway.
"""

from functools import cache

from attest.core.evidence.kinds.model_scan.allowed_names import NAMES, ONLY_RESTORED

# Whole packages that run commands or source, import by name, or reach files and the network.
_DANGEROUS_PACKAGES = """
    _aix_support _ctypes _frozen_importlib _frozen_importlib_external _imp _io _osx_support
    _pickle _posixsubprocess _pyrepl _socket _thread aiohttp asyncio bdb cProfile code codeop
    commands compileall ctypes distutils doctest ensurepip ftplib http httplib httpx idlelib imaplib
    imp importlib lib2to3 marshal multiprocessing nt numpy.f2py numpy.testing os pdb pickle pip
    pkgutil posix profile pty py_compile pydoc requests runpy shutil smtplib socket ssl subprocess
    sys telnetlib test timeit torch.hub torch.utils.bottleneck torch.utils.collect_env trace urllib
    urllib2 urllib3 venv webbrowser zipimport
"""
_DANGEROUS_NAMES = """
    builtins:__import__ builtins:apply builtins:breakpoint builtins:compile builtins:eval
    builtins:exec builtins:execfile builtins:globals builtins:open io:open io:FileIO
    cloudpickle.cloudpickle:_builtin_type cloudpickle.cloudpickle:_make_function
    cloudpickle.cloudpickle:subimport dill:load dill:loads dill._dill:_create_code
    dill._dill:_create_function dill._dill:_import_module dill._dill:load dill._dill:loads
    joblib:load joblib.numpy_pickle:load numpy:load pandas:read_pickle pandas.io.pickle:read_pickle
    torch:load torch.serialization:load types:CodeType types:FunctionType
"""


def is_allowed(name: str) -> bool:
    """Whether a pickle may import this name."""
    return name in _listed(only_restored=False)


def is_only_restored(name: str) -> bool:
    """Whether it is a listed class that opens a file or a connection if it is called."""
    return name in _listed(only_restored=True)


def is_dangerous(name: str) -> bool:
    """Whether the name is known to run code or to reach files or the network."""
    module, _, attribute = name.partition(":")
    packages = tuple(f"{package}." for package in _DANGEROUS_PACKAGES.split())
    # Under protocol 4 a dotted name walks on through whatever its module has imported.
    *through, _ = attribute.split(".")
    return (
        f"{module}:{attribute.partition('.')[0]}" in _DANGEROUS_NAMES.split()
        or f"{module}.".startswith(packages)
        or any(f"{step}." in packages or step.startswith("__") for step in through)
    )


@cache
def _listed(*, only_restored: bool) -> frozenset[str]:
    rows = (line.split() for line in (ONLY_RESTORED if only_restored else NAMES).splitlines())
    return frozenset(f"{row[0]}:{name}" for row in rows for name in row[1:])
