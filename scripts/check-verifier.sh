#!/usr/bin/env bash
# Installs the small verifier into empty environments, from a wheel and from a git URL, and runs it
# on the demo's models. Run it as `make verifier`. The argument is the bin folder of a whole attest.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD bin=$(cd "$1" && pwd)
MOST_PACKAGES=12 MOST_MB=40

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# A repository of the working tree, so that uncommitted changes are checked too.
mkdir "$scratch/repo"
cp -r attest distributions .gitignore "$scratch/repo"
cd "$scratch"
git -C repo init --quiet
git -C repo add --all
git -C repo -c user.name=attest -c user.email=attest@example.org commit --quiet --message source
"$bin/python" -m build --outdir wheel repo/distributions/verify >build.log 2>&1 ||
  { cat build.log; exit 1; }
"$bin/attest" demo --out demo >/dev/null
"$bin/attest" log init log --key demo/demo.key >/dev/null
export XDG_STATE_HOME=$scratch/state
"$bin/attest" publish demo/model --log log --key demo/demo.key >/dev/null
"$bin/python" -u -m http.server --bind 127.0.0.1 --directory log 0 >server.log 2>&1 &
trap "kill $!; rm -rf '$scratch'" EXIT

expect() {
  local wanted=$1 status=0
  shift
  env -u PYTHONPATH empty/bin/attest "$@" >output 2>&1 || status=$?
  if ((status != wanted)); then
    cat output
    echo "attest $* gave exit $status, not $wanted." >&2
    exit 1
  fi
}

for source in wheel/*.whl "git+file://$scratch/repo#subdirectory=distributions/verify"; do
  rm -rf empty
  "$bin/python" -m venv --without-pip empty
  "$bin/pip" --python empty/bin/python install --quiet --constraint "$root/constraints.txt" "$source"
  expect 0 verify demo/model --key demo/demo.pub
  expect 1 verify demo/spurious-model --key demo/demo.pub
  expect 3 verify demo/tampered-model --key demo/demo.pub
  for log in log "$(grep -om1 'http://127.0.0.1:[0-9]*' server.log)"; do
    NO_PROXY=127.0.0.1 expect 0 verify demo/model --key demo/demo.pub --log "$log" --log-key demo/demo.pub
  done
  expect 0 show demo/model
  expect 0 status demo/model --key demo/demo.pub
  expect 2 sign demo/model --key demo/demo.key
  grep --quiet 'pip install' output

  packages=$(find empty -name '*.dist-info' -prune | wc -l)
  mb=$((($(du -sk empty | cut -f1) * 1024 + 999999) / 1000000))
  echo "From ${source##*/}: $packages packages, $mb MB."
  if ((packages > MOST_PACKAGES || mb > MOST_MB)); then
    echo "The limits are $MOST_PACKAGES packages and $MOST_MB MB." >&2
    exit 1
  fi
done
