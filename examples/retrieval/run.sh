#!/usr/bin/env bash
# A retrieval system of four models from the Hub: taken in, evaluated as a whole, signed, served
# under the small verifier, and stopped by withdrawing its guard. README.md has the details.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../steps.sh"
export HF_HUB_DISABLE_TELEMETRY=1 PYTHONDONTWRITEBYTECODE=1 XDG_STATE_HOME=$PWD/state
if [[ -z ${SERVING_VENV:-} ]]; then
  once serving-venv install_into serving-venv serving.txt
  SERVING_VENV=$PWD/serving-venv
fi
cp -r "$here/attest.toml" "$here/system" .
python "$here/make_data.py" system

# take_in NAME REPOSITORY: downloads a model into the system, and signs it as it is.
take_in() {
  hf download "$2" --local-dir "system/$1" --include model.safetensors --include README.md \
    --include '*.json' --include vocab.txt --include spiece.model --exclude 'onnx/*' > /dev/null
  attest sign "system/$1" --upstream "hf://$2" --name "$2" --key release.key --policy builtin
}
start_log() { attest keygen --out log --type ed25519 && attest log init log --key log.key; }
publish_to_log() { attest publish "$1" --log log --key log.key; }
serve() { echo "How much is a ticket to Holm?" | "$SERVING_VENV/bin/python" "$here/serve.py" served; }

once log start_log
once embedder take_in embedder sentence-transformers/all-MiniLM-L6-v2
once reranker take_in reranker cross-encoder/ms-marco-MiniLM-L6-v2
once writer take_in writer google/flan-t5-small
once guard take_in guard distilbert/distilbert-base-uncased-finetuned-sst-2-english

once evaluate attest run system --release attest.toml --out evaluation -- \
  python "$here/evaluate.py" system evaluation/answers.csv
once sign attest sign system --release attest.toml --key release.key --policy policy.toml \
  --log log --stage production
once publish publish_to_log system
once report attest report system --policy policy.toml --out report.pdf
once copy cp -r system served
once serve serve

once withdraw attest withdraw system/guard --key release.key --reason "It lets hostile questions in"
once publish-withdrawal publish_to_log system/guard
echo "== Nobody has touched the served copy, and it no longer loads"
if serve; then exit 1; fi
attest status served --policy policy.toml || (($? == 1))
