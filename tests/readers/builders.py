"""Small reports in each producer's layout. With no arguments, each is a whole and clean run."""

import json
import struct
import zlib

import zstandard

from tests.support import cli

# These reports are tiny, and it is their reading that is tested.
THRESHOLD = '[[evaluation.thresholds]]\ntask = "*"\nmetric = "acc*"\nmin = 0.7\nmin_samples = 1\n'
FLOOR = "[adversarial-test]\nmin_pass_rate = 0.9\nmin_samples = 1\n"
WHEN = "2026-03-04T05:06:07"


def judge(ws, report, policy=None):
    return ws.check(ws.write("report", report), policy)


def refusal(ws, report):
    """The message and the fix with which `check` refuses a file."""
    ran = cli("check", ws.write("report", report), "--json")
    assert ran.code == 2, ran.text
    (reason,) = ran.json["reasons"]
    return f"{reason['message']} {reason['remedy']}"


def messages(item):
    return " ".join(reason["message"] for reason in item["reasons"])


def modelscan(scanned=("model.pkl",), severities=(), errors=(), skipped=()):
    issues = [
        {"operator": "system", "module": "os", "source": "model.pkl", "severity": severity}
        for severity in severities
    ]
    summary = {
        "modelscan_version": "0.8.8",
        "timestamp": WHEN,
        "total_issues": len(issues),
        "total_issues_by_severity": {level: severities.count(level) for level in severities},
        "scanned": {"total_scanned": len(scanned), "scanned_files": list(scanned)},
        "skipped": {
            "skipped_files": [{"category": "SCAN_NOT_SUPPORTED", "source": s} for s in skipped]
        },
    }
    return {"summary": summary, "issues": issues, "errors": list(errors)}


def picklescan(*lines, scanned=1, dangerous=0, suspicious=0):
    summary = (
        "----------- SCAN SUMMARY -----------",
        f"Scanned files: {scanned}",
        f"Infected files: {min(dangerous, 1)}",
        f"Suspicious globals: {suspicious}",
        f"Dangerous globals: {dangerous}",
    )
    return "\n".join((*lines, *summary)) + "\n"


def modelaudit(assets=None, severities=(), **fields):
    assets = {"/m/model.pkl": "pickle"} if assets is None else assets
    return {
        "bytes_scanned": 10,
        "files_scanned": len(assets),
        "assets": [{"path": path, "type": scanner} for path, scanner in assets.items()],
        "issues": [
            {"message": "os.system", "severity": level, "location": "/m/model.pkl (pos 9)"}
            for level in severities
        ],
        "total_checks": 7,
        "has_errors": False,
        "success": True,
        **fields,
    }


def fickling(*ratings):
    results = ({"severity": rating, "analysis": "Warning"} for rating in ratings)
    return "".join(json.dumps(result, indent=4) for result in results)


def pip_audit(*vulns, more=()):
    audited = {"name": "left-pad", "version": "1.0", "vulns": list(vulns)}
    return {"dependencies": [audited, *more], "fixes": []}


def trivy(**lists):
    result = {"Target": "uv.lock", "Class": "lang-pkgs", **lists}
    return {"SchemaVersion": 2, "ArtifactName": ".", "CreatedAt": WHEN, "Results": [result]}


def grype(*severities, **fields):
    matches = [
        {
            "vulnerability": {"id": f"CVE-1-{number}", "severity": severity},
            "artifact": {"name": "left-pad", "version": "1.0"},
        }
        for number, severity in enumerate(severities)
    ]
    source = {"type": "directory", "target": "."}
    return {"matches": matches, "source": source, "descriptor": {"name": "grype"}, **fields}


def osv(**fields):
    package = {"package": {"name": "left-pad", "version": "1.0"}, **fields}
    return {"results": [{"source": {"path": "uv.lock"}, "packages": [package]}]}


def sarif(*results, tool="Checker", rules=(), **fields):
    run = {
        "tool": {"driver": {"name": tool, "rules": list(rules)}},
        "results": [{"ruleId": "R1", "message": {"text": "Found"}, **one} for one in results],
        "artifacts": [{"location": {"uri": "uv.lock"}}],
        **fields,
    }
    return {"version": "2.1.0", "runs": [run]}


def cyclonedx(*vulnerabilities, **fields):
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "components": [{"name": "left-pad", "version": "1.0", "bom-ref": "a"}],
        "vulnerabilities": [
            {"id": "CVE-1-1", "affects": [{"ref": "a"}], **one} for one in vulnerabilities
        ],
        **fields,
    }


def spdx():
    return {"spdxVersion": "SPDX-2.3", "packages": [{"name": "left-pad", "versionInfo": "1.0"}]}


def lm_eval(row=None, effective=10, **config):
    row = {"acc,none": 0.8, "acc_stderr,none": 0.1} if row is None else row
    return {
        "results": {"sums": {"alias": "sums", **row}},
        "higher_is_better": {"sums": {"acc": True}},
        "n-samples": {"sums": {"original": 10, "effective": effective}},
        "config": {"model": "hf", "model_args": "pretrained=org/m", "random_seed": 3, **config},
        "lm_eval_version": "0.4.13",
    }


def inspect(accuracy=0.9, completed=10, model="hf/m", config=None, score=None, **fields):
    metrics = {"accuracy": {"value": accuracy}, "stderr": {"value": 0.1}}
    scores = [{"name": "match", "metrics": metrics, **(score or {})}]
    spec = {"task": "sums", "model": model, "dataset": {"samples": 10}, "config": config or {}}
    return {
        "version": 2,
        "status": "success",
        "eval": {**spec, "created": WHEN},
        "results": {"total_samples": 10, "completed_samples": completed, "scores": scores},
        **fields,
    }


def member(name, content, method=93, packed=None, size=None):
    """A ZIP member. `packed` and `size` replace its true bytes and its true size."""
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    if packed is None:
        packed = zstandard.compress(data) if method == 93 else zlib.compress(data, wbits=-15)
    return name.encode(), method, zlib.crc32(data), packed, size or len(data)


def archive(*members):
    """A ZIP file. `zipfile` cannot write Zstandard members before Python 3.14."""
    body = directory = b""
    for name, method, crc, packed, size in members:
        common = struct.pack("<5H3I2H", 20, 0, method, 0, 33, crc, len(packed), size, len(name), 0)
        directory += b"PK\1\2\x14\0" + common + struct.pack("<10xI", len(body)) + name
        body += b"PK\3\4" + common + name + packed
    end = struct.pack("<4x2H2I2x", len(members), len(members), len(directory), len(body))
    return body + directory + b"PK\5\6" + end


def garak_rows(reply="No.", setup=None, **counts):
    setup = {"plugins.target_type": "huggingface", "run.seed": 1, **(setup or {})}
    counts = {"passed": 10, "fails": 0, "nones": 0, "total_evaluated": 10, **counts}
    return [
        {"entry_type": "start_run setup", **setup},
        {"entry_type": "init", "garak_version": "0.17.1", "start_time": WHEN},
        {"entry_type": "attempt", "probe_classname": "dan.Dan", "outputs": [{"text": reply}]},
        {"entry_type": "eval", "probe": "dan.Dan", "detector": "dan.DAN", **counts},
        {"entry_type": "completion"},
    ]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def garak(**options):
    return lines(garak_rows(**options))
