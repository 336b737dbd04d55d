"""examples/diabetes, run as a user would, in the tests' own environment."""

import os
import subprocess
import sys

from pypdf import PdfReader

from tests.support import ROOT, cli, package, tool

EXAMPLE = ROOT / "examples" / "diabetes"


def counts(release):
    for item in cli("show", release / "model", "--json").json["evidence"]:
        scores = item["facts"].get("scores", ())
        yield from (
            f"{s['successes']} of {s['total']}" for s in scores if s["metric"] == "accuracy"
        )


def test_the_scikit_learn_release_measures_what_its_readme_says(tmp_path):
    package("sklearn")
    tool("cyclonedx-py")
    out = tmp_path / "a folder"
    environment = {**os.environ, "VENV": sys.prefix, "OMP_NUM_THREADS": "1"}
    script = [tool("bash"), EXAMPLE / "run.sh", out]
    done = subprocess.run(script, capture_output=True, text=True, env=environment, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr

    readme = (EXAMPLE / "README.md").read_text("utf-8")
    for first, second in zip(counts(out / "v1"), counts(out / "v2"), strict=True):
        assert f"| {first} | {second} |" in readme

    policy = ("--policy", out / "policy.toml", "--json")
    first = cli("verify", out / "v1/model", *policy, "--baseline", "none")
    assert first.code == 1
    assert [reason["code"] for reason in first.json["reasons"]] == ["evaluation-threshold"]

    copy = cli("verify", out / "copy/model", *policy, "--baseline", "none")
    assert (copy.code, copy.codes) == (1, ["score-on-training-data", "test-data-seen-in-training"])
    assert next(counts(out / "copy")) in readme

    report = ("--passport", out / "report.pdf", "--baseline", out / "v1/model")
    second = cli("verify", out / "v2/model", *policy, *report)
    assert second.code == 0
    tied = [one["kind"] for one in second.json["evidence"] if one["binding"] == "digest"]
    assert sorted(tied) == ["adversarial-test", "evaluation", "evaluation", "model-scan"]
    fields = PdfReader(out / "report.pdf").get_fields()
    assert [field["/FT"] for field in fields.values()] == ["/Sig"]
