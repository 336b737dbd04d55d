#!/usr/bin/env bash
# Trains, tests and signs two versions of a scikit-learn model, and reports on the second.
# Usage: examples/diabetes/run.sh [FOLDER]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../steps.sh"

cp "$here"/*.py . # So that the recorded commands hold no path of this machine.
cp -r "$here/documents" .
once reviewer attest keygen --out reviewer
once inventory inventory
once data python patients.py
baseline=none
for version in 1 2; do
  model=v$version/model
  once "train-$version" python train.py $version "v$version"
  once "measure-$version" attest run $model --out "v$version/results" -- \
    python measure.py $model "v$version/results" test
  echo "baseline = \"$baseline\"" |
    cat - "v$version/version.toml" "$here/attest.toml" >"v$version/attest.toml"
  attest sign $model --key release.key --release "v$version/attest.toml" --force --policy policy.toml
  baseline=../$model
done

# In a real release, a person reads each document before running this with a key of their own.
attest endorse v2/model --key reviewer.key --policy policy.toml \
  --person "${REVIEWER:-Example reviewer}" --role Reviewer --reviewed documents/rationale.md \
  --reviewed documents/instructions.md --reviewed documents/faults.md

# A copy of version 2 that is tested on its training half, with that file declared as the test set.
mkdir -p copy/model
cp v2/model/model.joblib copy/model
once measure-copy attest run copy/model --out copy/results -- \
  python measure.py copy/model copy/results train
sed 's|data/test.csv|data/train.csv|' v2/attest.toml >copy/attest.toml
attest sign copy/model --key release.key --release copy/attest.toml --force \
  --policy policy.toml --baseline none

# The data is public, so the report may show samples of it.
publish v2/model --publish-originals
