#!/usr/bin/env bash
# Pulls a model from an OCI registry. FOLDER appears only once the model has been allowed.
# Usage: oci-pull.sh REFERENCE FOLDER VERIFY-FLAG...
set -euo pipefail
usage="usage: oci-pull.sh REFERENCE FOLDER VERIFY-FLAG..."
reference="${1:?$usage}" folder="${2:?$usage}"
shift 2
if [[ -e "$folder" ]]; then
  echo "$folder exists. Name a new folder." >&2
  exit 2
fi

staging="$(mktemp -d "${folder%/}.XXXXXX")"
trap 'rm -rf "$staging"' EXIT
oras pull "$reference" --output "$staging/model"
attest verify "$staging/model" "$@"
mv -- "$staging/model" "$folder"
