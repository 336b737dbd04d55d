"""Judging the names that loading a model would import, by today's list and the verifier's own.

A name is `module:name`, exactly as the file spells it, or the URL of a model to fetch. Only the
list of allowed names lets anything through. The lists of dangerous ones only choose how a denial
is worded.
"""

import json
import re
from collections.abc import Sequence
from functools import cache

from attest.core.common.base import Severity, rank
from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.evidence.kinds.model_scan.allowed_names import NAMES, ONLY_RESTORED
from attest.core.evidence.kinds.model_scan.flaws import reason_for
from attest.core.evidence.kinds.model_scan.report import IMPORT, IMPORT_NAME, Finding
from attest.core.formats.manifest import Flaw

UNLISTED = Code(
    "scan-import-unlisted",
    "fail",
    "Loading a file would import a name or fetch a model that neither attest nor the policy lists.",
    "If you trust the name, add it to allow_imports under [model-scan] in the policy.",
)
_MOST_SUGGESTED = 200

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


def rate(name: str) -> Severity:
    """The severity of importing a name: info if it is listed, critical if it is dangerous."""
    return "info" if is_allowed(name) else "critical" if is_dangerous(name) else "high"


def rejudge(findings: Sequence[Finding], allowed: Sequence[str]) -> list[Finding]:
    """Rate each import by today's list, and drop the listed ones. A critical one stays critical."""
    kept = [finding for finding in findings if finding.rule != IMPORT]
    for finding in findings:
        name = finding.detail
        if finding.rule != IMPORT or name in allowed or (severity := rate(name)) == "info":
            continue
        if "critical" in (severity, finding.severity):
            rule, detail = shorten(name.replace(":", "."), 200), "Dangerous import"
            kept.append(Finding(rule=rule, severity="critical", path=finding.path, detail=detail))
        else:
            kept.append(finding.model_copy(update={"severity": severity}))
    return kept


def unlisted_reasons(
    findings: Sequence[Finding], allowed: Sequence[str], fail_at: Severity
) -> list[Reason]:
    """One reason for each name, however many files import it."""
    paths: dict[str, list[str]] = {}
    for finding in findings:
        if finding.rule == IMPORT and rank(finding.severity) >= rank(fail_at):
            paths.setdefault(finding.detail, []).append(finding.path or "The model")
    plain = [name for name in sorted(paths) if re.fullmatch(IMPORT_NAME, name, re.ASCII)]
    line = f"allow_imports = {json.dumps([*allowed, *plain[:_MOST_SUGGESTED]], ensure_ascii=False)}"
    paste = f"If you trust these names, put this line under [model-scan] in the policy: {line}"
    return [
        UNLISTED(
            f"Loading {some(files, 3)} would {'fetch' if '://' in name else 'import'} "
            f"{shorten(name, 200)}, which is not listed.",
            name,
            paste if name in plain else "No policy can list such a name. Save the file without it.",
            severity="high",
        )
        for name, files in sorted(paths.items())
    ]


def judge_signed_imports(
    flaws: Sequence[Flaw], allowed: Sequence[str], fail_at: Severity
) -> list[Reason]:
    """For imports that were seen at signing, and that no scan in the passport lists."""
    rated = [(flaw, rate(flaw.detail)) for flaw in flaws if flaw.detail not in allowed]
    findings = [
        Finding(rule=IMPORT, severity=severity, path=flaw.path, detail=flaw.detail)
        for flaw, severity in rated
        if severity == "high"
    ]
    dangers = [reason_for(flaw) for flaw, severity in rated if severity == "critical"]
    return dangers + unlisted_reasons(findings, allowed, fail_at)


def is_allowed(name: str) -> bool:
    """Whether attest's own list lets a pickle import this name."""
    return name in _listed(only_restored=False)


def is_only_restored(name: str) -> bool:
    """Whether it is a listed class that opens a file or a connection if it is called."""
    return name in _listed(only_restored=True)


def is_dangerous(name: str) -> bool:
    """Whether the name is known to run code or to reach files or the network."""
    if "://" in name:
        return False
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
