#!/usr/bin/env bash
# Installs what pip cannot, and only what is missing.
#   venv PYTHON       Python's venv module, which Debian packages apart
#   compiler PYTHON   a C compiler and Python's headers, for pycosat, which has no wheel
#   node              Node.js and npm, which build the page that checks in a browser
#   report            the libraries and fonts that PDF reports need
#   test              those, and the outside programs that the tests check attest against
set -euo pipefail
cd "$(dirname "$0")/.."

REPORT=(libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz0b libharfbuzz-subset0
        fonts-dejavu-core fonts-noto-core fonts-noto-cjk)
TEST=(chromium docker-registry faketime git libreoffice-calc-nogui libreoffice-writer-nogui
      openssl poppler-utils softhsm2 unzip)
CONDA=(actionlint cosign go-nocgo oras seaweedfs vault verapdf)

have() { command -v "$1" >/dev/null; }

debian() {
  local missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [[ $(id -u) == 0 ]] || as_root=(sudo)
  echo "Installing system packages: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

conda_forge() {
  local complete=yes programs=("${CONDA[@]/seaweedfs/weed}")
  for program in "${programs[@]/-nocgo}"; do [[ -x .tools/bin/$program ]] || complete=; done
  [[ $complete ]] && return
  for manager in micromamba mamba conda; do
    if have "$manager"; then
      echo "Installing into .tools: ${CONDA[*]}"
      rm -rf .tools
      "$manager" create -y -q -p "$PWD/.tools" --override-channels -c conda-forge "${CONDA[@]}"
      return
    fi
  done
  echo "Without micromamba, mamba or conda, the tests that run ${CONDA[*]} are skipped." >&2
}

# It pins an older cryptography than ours, so it has an environment of its own.
trestle() {
  [[ -x .venv-trestle/bin/trestle ]] && return
  echo "Installing into .venv-trestle: compliance-trestle"
  "${PYTHON:-python3}" -m venv .venv-trestle
  .venv-trestle/bin/pip install --quiet compliance-trestle==5.2.2
}

case "${1:-}" in
  venv)
    if ! "$2" -c 'import ensurepip' 2>/dev/null && have apt-get; then debian python3-venv; fi ;;
  compiler)
    header=$("$2" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h
    if ! { have cc && [[ -f $header ]]; } && have apt-get; then debian gcc libc6-dev python3-dev; fi ;;
  node)
    if have node && have npm; then :
    elif have apt-get; then debian nodejs npm
    elif have brew; then brew install node
    else echo "Install Node.js 18 or later, with npm, to build the checker." >&2; exit 1
    fi ;;
  report | test)
    if have apt-get; then
      if [[ $1 == test ]]; then debian "${REPORT[@]}" "${TEST[@]}"; else debian "${REPORT[@]}"; fi
    elif have brew; then
      brew list pango >/dev/null 2>&1 || brew install pango
    else
      echo "Install Pango and a font with your package manager to get PDF reports." >&2
    fi
    if [[ $1 == test ]]; then conda_forge; trestle; fi ;;
  *)
    echo "usage: $0 venv PYTHON | compiler PYTHON | node | report | test" >&2
    exit 2 ;;
esac
