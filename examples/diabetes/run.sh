#!/usr/bin/env bash
# Trains, tests and signs two versions of a scikit-learn model, and reports on the second.
# Usage: examples/diabetes/run.sh [FOLDER]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../steps.sh"

cp "$here"/*.py . # So that the recorded commands hold no path of this machine.
once inventory inventory
baseline=none
for version in 1 2; do
  model=v$version/model
  once "train-$version" python train.py $version "v$version"
  once "measure-$version" attest run $model --out "v$version/results" -- \
    python measure.py $model "v$version/results"
  cat "v$version/version.toml" "$here/attest.toml" >"v$version/attest.toml"
  attest sign $model --key release.key --release "v$version/attest.toml" --force \
    --policy policy.toml --baseline $baseline
  baseline=$model
done
publish v2/model --baseline v1/model
