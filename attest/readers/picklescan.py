"""picklescan's console output, its only report. It counts clean files and does not name them."""

import re

from attest.core.common.errors import InputError
from attest.core.common.text import plural
from attest.core.evidence.kinds.model_scan.report import Finding, Scope
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.readers.report_file import ReportFile
from attest.readers.shapes import distinct, split_member

# In a folder it opens files by suffix. It also picks a plain archive's members by name, so such
# an archive never counts as covered.
_SCOPE = Scope(
    types=("pickle", "torch", "joblib", "numpy"),
    suffixes=(
        *(".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".dat", ".data"),
        *(".zip", ".npz", ".7z"),
    ),
    counts="members",
    exact_case=True,
)
_MARKS = re.compile(
    r"SCAN SUMMARY -+\s+Scanned files:|: dangerous import '|picklescan[/\\]cli\.py"
    r"|^WARNING: could not parse .* as pickle|^ERROR: parsing pickle in ",
    re.MULTILINE,
)
_COUNT = re.compile(
    r"(Scanned files|Infected files|Suspicious globals|Dangerous globals): *(\d{1,15})"
)
_FOUND = re.compile(r"(.*?): dangerous import '(.*)' FOUND.*")
_TROUBLE = re.compile(r"(?:ERROR|WARNING)\b|Unhandled exception|Traceback |Invalid file ")
_UNPARSED = re.compile(r"WARNING: could not parse (.*?) as pickle: .*")
# The members of a torch archive that are raw numbers, which may begin like a pickle.
_TENSOR_DATA = re.compile(r"(?:^|/)(?:data|constants)/\d+$")
_RETRIED = "Trying to scan as non-PyTorch file."
_FIX = "Run `picklescan -p MODEL > FILE 2>&1` and let it finish."


def claims(source: ReportFile) -> bool:
    """Whether it is text with picklescan's summary, or with one of its own messages."""
    return not source.looks_like_json and _MARKS.search(source.head_text) is not None


def read(source: ReportFile) -> ModelScan:
    """The scan. Output that stops before the summary is a scan with an error."""
    counts: dict[str, list[int]] = {}
    findings, errors = [], set()
    runs, last = 0, ""
    for line in filter(None, map(str.strip, source.text.split("\n"))):
        last = line
        if count := _COUNT.fullmatch(line):
            counts.setdefault(count[1], []).append(int(count[2]))
        elif line.startswith("-") and "SCAN SUMMARY" in line:
            runs += 1
        elif found := _FOUND.fullmatch(line):
            name, path = found[2].replace(" ", "."), split_member(found[1])[0]
            findings.append(
                Finding(rule=name, severity="critical", path=path, detail="Dangerous import")
            )
        elif _TROUBLE.match(line) and not _harmless(line):
            errors.add(line)
    needed = ("Scanned files", "Infected files", "Dangerous globals")
    if any(len(counts.get(name, ())) != runs for name in needed):
        raise InputError(f"{source.name} is truncated inside picklescan's summary.", _FIX)
    if not runs:
        errors = {f"picklescan stopped before its summary, at: {last}"}

    dangerous = sum(counts.get("Dangerous globals", ()))
    infected = sum(counts.get("Infected files", ()))
    if dangerous > len(findings) or (infected and not findings):
        detail = f"It counts {plural(dangerous, 'dangerous global')}, and does not list them all"
        findings.append(Finding(rule="dangerous-globals", severity="critical", detail=detail))
    if suspicious := sum(counts.get("Suspicious globals", ())):
        detail = f"{plural(suspicious, 'import')} that it knows as neither safe nor dangerous"
        findings.append(Finding(rule="suspicious-globals", severity="medium", detail=detail))
    return ModelScan(
        producer="picklescan",
        # Runs appended to one file may have scanned the same files, so they are not added up.
        files_scanned=max(counts.get("Scanned files", [0])),
        findings=tuple(sorted(findings, key=lambda finding: finding.subject)),
        scope=_SCOPE,
        errors=distinct(errors),
    )


def _harmless(line: str) -> bool:
    """Whether a warning can be ignored: the file is tried again, or the member is a tensor."""
    unparsed = _UNPARSED.fullmatch(line)
    is_tensor = unparsed and _TENSOR_DATA.search(split_member(unparsed[1])[1])
    return line.endswith(_RETRIED) or bool(is_tensor)
