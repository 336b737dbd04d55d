# What the two releases share. Each run.sh sets `here` to its own folder, then sources this file.
clone=$(cd "$here/../.." && pwd)
mkdir -p "${1:-$clone/build/${here##*/}}"
cd "${1:-$clone/build/${here##*/}}"
mkdir -p done evidence

# once NAME COMMAND...: runs the command, unless it has succeeded here before.
once() {
  [[ -e done/$1 ]] && return
  echo "== $1"
  "${@:2}"
  touch "done/$1"
}

# install_into FOLDER REQUIREMENTS: pip runs in the clone, where "." is attest.
install_into() {
  local folder=$PWD/$1
  "${PYTHON:-python3}" -m venv "$folder"
  (cd "$clone" && "$folder/bin/pip" install --quiet --requirement "$here/$2")
}

# A denial is a result, and still has a report. Any other failure stops the script.
allowed_or_denied() {
  "$@" || { local status=$? && ((status == 1)) || return $status; }
}

# The packages of the environment that trained the model.
inventory() {
  cyclonedx-py environment "$VENV" --no-validate --output-file evidence/packages.cdx.json
}

# publish MODEL OPTION...: writes the sealed report with these options, then checks the model
# against that PDF alone.
publish() {
  allowed_or_denied attest report "$@" --policy policy.toml --seal release.key --out report.pdf
  allowed_or_denied attest verify "$1" --policy policy.toml --passport report.pdf
  echo "The report is $PWD/report.pdf"
}

if [[ -z ${VENV:-} ]]; then
  once venv install_into venv requirements.txt
  VENV=$PWD/venv
fi
PATH=$VENV/bin:$PATH
once key attest keygen --out release
cp "$here/policy.toml" .
