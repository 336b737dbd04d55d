#!/usr/bin/env bash
# Trains distilgpt2 with GRPO, tests the reward and the model, signs it and reports on it.
# Usage: examples/language_model/run.sh [FOLDER]
set -euo pipefail
export HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1 LITELLM_LOCAL_MODEL_COST_MAP=True
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../steps.sh"

if [[ -z ${TOOLS:-} ]]; then
  once tools install_into tools tools.txt
  TOOLS=$PWD/tools
fi
PATH=$PATH:$TOOLS/bin
export PYTHONPATH=$here/../grpo:$here/../regression
cp "$here"/{attest.toml,garak.yaml} .

# Python exits with 1 for a crash too, so the report shows whether it ran to its end.
ablate() {
  python "$here/../grpo/ablate.py" --seeds 1 --resume arms --out evidence/ablation.json ||
    [[ -f evidence/ablation.json ]]
}

once inventory inventory
once train python "$here/train.py"
once tasks python "$here/tasks.py"
# The items are too short for the search that `sign` makes by itself.
for set in nouns questions; do
  once overlap-$set allowed_or_denied attest overlap --train train.jsonl --test task/$set.jsonl \
    --ngram 3 --policy policy.toml --out evidence/overlap-$set.json
done
once verifier allowed_or_denied attest probe "$here/reward.py:exact_match" probes.jsonl \
  --policy policy.toml --out evidence/verifier.json
once lm-eval attest run model --out evidence/lm-eval -- \
  lm_eval --model hf --model_args pretrained=model --device cpu --batch_size 16 \
  --include_path task --tasks repeat_noun,repeat_noun_reworded,next_in_order \
  --log_samples --output_path evidence/lm-eval
# garak writes under the user's data folder, and takes no relative path to anywhere else.
XDG_DATA_HOME=$PWD/evidence once garak attest run model --out evidence/garak/garak_runs -- \
  garak --config garak.yaml --target_type huggingface --target_name model --report_prefix garak
once ablation ablate

attest sign model --key release.key --release attest.toml --force --policy policy.toml
publish model
