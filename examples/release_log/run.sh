#!/usr/bin/env bash
# A release, its withdrawal, a fix and a change of keys, through a log on S3. The store is moto, on
# this machine, and the model is a linear classifier of irises.
#
#   pip install ".[stores]" "moto[s3]" flask flask-cors scikit-learn safetensors
#   examples/release_log/run.sh [NEW-FOLDER]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
work=${1:-$(mktemp -d)}
mkdir -p "$work"
cd "$work"

port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3
export AWS_ENDPOINT_URL=http://127.0.0.1:$port AWS_DEFAULT_REGION=us-east-1 NO_PROXY=127.0.0.1
export AWS_ACCESS_KEY_ID=example AWS_SECRET_ACCESS_KEY=example AWS_EC2_METADATA_DISABLED=true
export XDG_STATE_HOME=$PWD/state
python -m moto.server -H 127.0.0.1 -p "$port" > moto.log 2>&1 &
trap "kill $!" EXIT
python "$here/models.py"

log=s3://models/log
publish() { attest publish "$1" --log $log --key log.key; }

# release FOLDER VERSION KEY: signs, publishes and uploads.
release() {
  attest sign "$1" --key "$3" --name iris --version "$2" --no-reward-training --log $log \
    --policy policy.toml > /dev/null
  publish "$1"
  python "$here/models.py" "$1"
}

# expect STATUS COMMAND...: stops unless the command ends with that status.
expect() {
  local status=0
  "${@:2}" || status=$?
  [[ $status == "$1" ]]
}

echo "== 1. Start a log, and release 1.0"
attest keygen --out release
attest keygen --out log --type ed25519
attest log init $log --key log.key
cat > policy.toml <<END
[log]
url = "$log"
key = "log.pub"

[[signers]]
name = "Release"
key = "release.pub"
roles = ["release"]
END
release v1 1.0 release.key

echo "== 2. A server pulls it, and logs its receipt"
attest pull s3://models/v1 served --policy policy.toml
attest keygen --out server
attest verify served --policy policy.toml --deployment eu-west \
  --receipt receipt.json --receipt-key server.key > /dev/null
publish receipt.json

echo "== 3. It is withdrawn. Nobody touches the server's copy, and that is denied too"
attest withdraw v1 --key release.key --reason "It never predicts the third species"
publish v1
expect 1 attest verify served --policy policy.toml
expect 1 attest status --policy policy.toml

echo "== 4. A fix is released"
release v2 1.1 release.key

echo "== 5. Both keys change. The fix is still allowed, and the old key can sign nothing new"
attest keygen --out next-release
attest keygen --out next-log --type ed25519
cat >> policy.toml <<END
retired = $(sleep 1 && date -u +%Y-%m-%dT%H:%M:%SZ)

[[signers]]
name = "Release"
key = "next-release.pub"
roles = ["release"]
END
attest log rotate $log --key log.key --new-key next-log.key
attest pull s3://models/v2 fixed --policy policy.toml
attest sign v2 --key release.key --name iris --version 1.2 --no-reward-training --force \
  --policy builtin > /dev/null
attest publish v2 --log $log --key next-log.key
expect 3 attest verify v2 --policy policy.toml

echo "== 6. The whole story"
attest log show --policy policy.toml
echo "Everything is in $PWD"
