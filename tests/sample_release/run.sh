#!/usr/bin/env bash
# Signs the sample release, signs it off, and writes its audit report in every format.
# Usage: tests/sample_release/run.sh NEW_FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?name a new folder to write to}"
cd "$1"

# A safetensors file of one 8-byte tensor stands in for the weights.
mkdir model
printf '\x38\0\0\0\0\0\0\0%-56s%s' '{"w":{"dtype":"U8","shape":[8],"data_offsets":[0,8]}}' \
  'a sample' >model/model.safetensors
echo '{"model_type": "sample"}' >model/config.json

cp "$here/policy.toml" .
attest keygen --out release
attest keygen --out approver

attest sign model --key release.key --release "$here/attest.toml" --policy policy.toml
attest endorse model --key approver.key --sign-off "Sample Approver" --role "Head of Model Risk" \
  --scope "The test reports of version 2.1.0" --policy policy.toml

for name in report.{pdf,html,md,json,cdx.json}; do
  attest report model --policy policy.toml --out "$name"
done
attest verify model --passport report.pdf --policy policy.toml
