#!/usr/bin/env bash
# Two releases of distilgpt2, evaluated by lm-eval under `attest run`. The second is damaged.
# It downloads about 350 MB, and takes a few minutes on a CPU.
#
#   pip install "lm-eval[hf]"    # beside attest
#   examples/regression/run.sh [NEW-FOLDER]
set -euo pipefail
export HF_HUB_DISABLE_TELEMETRY=1

here=$(cd "$(dirname "$0")" && pwd)
work=${1:-$(mktemp -d)}
mkdir -p "$work"
cd "$work"

evaluate() {
  attest run "$1" --out "$1-results" -- \
    lm_eval --model hf --model_args "pretrained=$1" --device cpu --batch_size 16 \
    --include_path task --tasks next_in_order --output_path "$1-results"
}

# Verifies release 2 against release 1, and stops unless it is denied for this reason.
denied_for() {
  local status=0
  attest verify v2 --key release.pub --policy policy.toml --baseline v1 > verdict.txt || status=$?
  cat verdict.txt
  [[ $status == 1 ]] && grep -q "\[$1" verdict.txt
}

python "$here/prepare.py"
cp "$here/policy.toml" .
attest keygen --out release
signing=(--key release.key --name distilgpt2 --no-reward-training --policy policy.toml)

echo "== 1. The honest release is allowed"
evaluate v1
attest sign v1 "${signing[@]}" --version 1 --evidence v1-results --baseline none > /dev/null
attest verify v1 --key release.pub --policy policy.toml --baseline none

echo "== 2. The damaged model, with release 1's report, is denied"
attest sign v2 "${signing[@]}" --version 2 --evidence v1-results > /dev/null
denied_for evidence-for-other-model

echo "== 3. The damaged model, with its own report, is denied for its regression"
evaluate v2
attest sign v2 "${signing[@]}" --version 2 --evidence v2-results --force > /dev/null
denied_for baseline-regression

echo "Everything is in $PWD"
