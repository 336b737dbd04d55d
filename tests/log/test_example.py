"""examples/release_log, run as a user would."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, package


def test_the_story_runs_to_its_end_on_s3(tmp_path):
    for name in ("moto", "safetensors"):
        package(name)
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = ROOT / "examples/release_log/run.sh"
    ran = subprocess.run([script, tmp_path], env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "WITHDRAWN  iris 1.0 in production" in ran.stdout
    assert "ALLOWED  iris 1.1 in production" in ran.stdout
    assert "[key-retired]" in ran.stdout
