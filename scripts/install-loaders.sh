#!/bin/sh
# install-loaders.sh BIN VENV PACKAGE...: an environment with these packages, for `make loaders`.
# It also sees the packages of the environment at BIN, so that PyTorch is not installed again.
set -eu

base=$1/python venv=$2
shift 2
site='import sysconfig; print(sysconfig.get_path("purelib"))'

"$base" -m venv "$venv"
"$base" -c "$site" >"$("$venv/bin/python" -c "$site")/base.pth"
"$venv/bin/pip" install --quiet "$@"
