#!/usr/bin/env bash
# Sign a real model straight from its Hugging Face snapshot, with a scan by another tool,
# and verify a plain copy of it. It downloads about 350 MB.
#
#   pip install huggingface_hub provenir==0.8.0 pyyaml    # beside attest
#   examples/distilgpt2.sh [NEW-FOLDER]
set -euo pipefail
export HF_HUB_DISABLE_TELEMETRY=1

work=${1:-$(mktemp -d)}
mkdir -p "$work"
cd "$work"
work=$PWD

snapshot=$(python -c '
from huggingface_hub import snapshot_download
print(snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "*.safetensors"]))
')

# Provenir passes over every path with ".cache" in it, so it has to run inside the snapshot.
(cd "$snapshot" && provenir scan . --json "$work/scan.json")

attest keygen --out release
attest sign "$snapshot" --key release.key --evidence scan.json --no-reward-training --out passport

cp -RL "$snapshot" copy
attest verify copy --key release.pub --passport passport
attest report copy --key release.pub --passport passport --out report.pdf
echo "Everything is in $work"
