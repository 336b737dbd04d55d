name: attest
description: Sign a model and its evidence into a passport, or verify one before it is deployed.

inputs:
  command:
    description: sign, verify or pull
    required: true
  model:
    description: The model's folder or file. verify also takes a URL, and pull needs one
    required: true
  passport:
    description: Where the passport lies or goes, if not with the model
  stage:
    description: The stage to judge for. verify defaults to production; sign then refuses a denial
  policy:
    description: The policy file, or builtin
    default: (not given)
  parent:
    description: The base model or its passport
  baseline:
    description: The last release's passport, or none for a first release
  signing-key:
    description: Signs the passport or the receipt. PEM text from a secret, a file, or a KMS or PKCS#11 URI
  key-password:
    description: The password or PIN of signing-key

  sigstore:
    description: "sign: true to sign keyless. The job needs `id-token: write`"
  trust-config:
    description: "sign: a private Sigstore's trust config"
  tsa:
    description: "sign: the URL of an RFC 3161 timestamp authority"
  evidence:
    description: "sign: reports or folders of them, one per line"
  release:
    description: "sign: the release description, attest.toml"
  name:
    description: "sign: the model's name"
  version:
    description: "sign: the model's version"
  exclude:
    description: "sign: globs to leave out of the model, one per line"
  no-reward-training:
    description: "sign: true to declare that no reward trained the model"
  scan:
    description: "sign: false to attach no scan of the model"
  oms:
    description: "sign: true to write model.sig too"
  force:
    description: "sign: true to replace an existing passport"

  public-key:
    description: "verify: public key files to trust, one per line"
  identity:
    description: "verify: keyless identities to trust, one per line"
  issuer:
    description: "verify: the issuer of each identity, one per line"
  trusted-root:
    description: "verify: a Sigstore trusted root"
  tsa-root:
    description: "verify: root certificates of timestamp authorities, one per line"
  allow-withheld:
    description: "verify: true to accept a passport without its original reports"
  allow-missing:
    description: "verify: true to accept part of a release"
  expect-digest:
    description: "verify: the only model or passport digest to accept"
    default: (not given)
  parent-model:
    description: "verify: the base model's files, if parent is its passport"
  receipt:
    description: "verify: where to write a receipt, which signing-key signs"

  folder:
    description: "pull: the folder to make. pull also takes the inputs of verify, except a receipt"
  only:
    description: "pull: globs of the files to fetch, one per line"

  python:
    description: Python 3.11 or later
    default: python3
  install:
    description: false if that Python already has this version of attest
    default: "true"

outputs:
  decision:
    description: signed, allowed, denied or invalid
    value: ${{ steps.attest.outputs.decision }}
  model-digest:
    description: The model digest, unless the command could not finish
    value: ${{ steps.attest.outputs.model-digest }}
  passport-digest:
    description: The passport digest, unless the command could not finish
    value: ${{ steps.attest.outputs.passport-digest }}
  result:
    description: The path of a file that holds the command's JSON
    value: ${{ steps.attest.outputs.result }}

# No script holds an expression: inputs arrive as variables, and are always quoted.
# Python runs with -I, so that it imports nothing from the workspace, where the model lies.
runs:
  using: composite
  steps:
    - name: Install attest
      shell: bash
      env:
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_COMMAND: ${{ inputs.command }}
        USES_TOKEN: ${{ startsWith(inputs.signing-key, 'pkcs11:') }}
        USES_KMS: ${{ contains(inputs.signing-key, '://') }}
        PLACES: >-
          ${{ inputs.model }} ${{ inputs.passport }} ${{ inputs.parent }}
          ${{ inputs.parent-model }} ${{ inputs.baseline }} ${{ inputs.public-key }}
      run: |
        case "$INPUT_INSTALL" in
          true) ;;
          false) exit 0 ;;
          *) echo "::error::The input install is neither true nor false."; exit 2 ;;
        esac
        extras=""
        if [[ "$INPUT_COMMAND" == sign ]]; then extras+=",scan"; fi
        if [[ "$USES_TOKEN" == true ]]; then extras+=",pkcs11"; fi
        if [[ "$USES_KMS" == true || "$PLACES" == *:/* ]]; then extras+=",stores"; fi
        "$INPUT_PYTHON" -I -m venv "$RUNNER_TEMP/attest-venv"
        "$RUNNER_TEMP/attest-venv/bin/python" -I -m pip install --quiet \
          --disable-pip-version-check --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
          "$GITHUB_ACTION_PATH${extras:+[${extras#,}]}"

    - name: Run attest
      id: attest
      shell: bash
      env:
        INPUT_ALLOW_MISSING: ${{ inputs.allow-missing }}
        INPUT_ALLOW_WITHHELD: ${{ inputs.allow-withheld }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_EVIDENCE: ${{ inputs.evidence }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_EXPECT_DIGEST: ${{ inputs.expect-digest }}
        INPUT_FOLDER: ${{ inputs.folder }}
        INPUT_FORCE: ${{ inputs.force }}
        INPUT_IDENTITY: ${{ inputs.identity }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_ISSUER: ${{ inputs.issuer }}
        INPUT_KEY_PASSWORD: ${{ inputs.key-password }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_NO_REWARD_TRAINING: ${{ inputs.no-reward-training }}
        INPUT_OMS: ${{ inputs.oms }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_PARENT: ${{ inputs.parent }}
        INPUT_PARENT_MODEL: ${{ inputs.parent-model }}
        INPUT_PASSPORT: ${{ inputs.passport }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_PUBLIC_KEY: ${{ inputs.public-key }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_RECEIPT: ${{ inputs.receipt }}
        INPUT_RELEASE: ${{ inputs.release }}
        INPUT_SCAN: ${{ inputs.scan }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        INPUT_SIGSTORE: ${{ inputs.sigstore }}
        INPUT_STAGE: ${{ inputs.stage }}
        INPUT_TRUST_CONFIG: ${{ inputs.trust-config }}
        INPUT_TRUSTED_ROOT: ${{ inputs.trusted-root }}
        INPUT_TSA: ${{ inputs.tsa }}
        INPUT_TSA_ROOT: ${{ inputs.tsa-root }}
        INPUT_VERSION: ${{ inputs.version }}
      run: |
        refuse() { echo "::error::$1"; exit 2; }
        # As --flag=value, a value cannot be taken for another flag.
        args=()
        one() { if [[ -n "$2" ]]; then args+=("--$1=$2"); fi; }
        each() { while read -r line; do one "$1" "$line"; done <<<"${2//$'\r'/}"; }
        # A mistyped expression gives an empty value, which must not turn a check off.
        guard() {
          [[ -n "$2" ]] || refuse "The input $1 is empty. Give it a value, or leave it out."
          if [[ "$2" != "(not given)" ]]; then one "$1" "$2"; fi
        }
        switch() {
          case "$2" in
            true) args+=("--$1") ;;
            false | "") ;;
            *) refuse "The input $1 is neither true nor false." ;;
          esac
        }

        # GitHub does not enforce `required`, and an empty path would mean the whole workspace.
        [[ -n "$INPUT_MODEL" ]] || refuse "The input model is empty."
        scratch="$(mktemp -d "$RUNNER_TEMP/attest.XXXXXX")"
        trap 'rm -f "$scratch/signing.key"' EXIT
        key="$INPUT_SIGNING_KEY"
        if [[ "$key" == *-----BEGIN* ]]; then
          (umask 077 && printf '%s\n' "$key" >"$scratch/signing.key")
          key="$scratch/signing.key"
        fi
        if [[ -n "$INPUT_KEY_PASSWORD" ]]; then export ATTEST_KEY_PASSWORD="$INPUT_KEY_PASSWORD"; fi
        unset INPUT_SIGNING_KEY INPUT_KEY_PASSWORD

        case "$INPUT_COMMAND" in
          sign)
            [[ -z "$INPUT_PUBLIC_KEY" ]] || refuse "sign takes signing-key, not public-key."
            one key "$key"
            one out "$INPUT_PASSPORT"
            ;;
          verify | pull)
            [[ "$INPUT_PUBLIC_KEY" != *-----BEGIN* ]] || refuse "public-key takes files, not PEM."
            each key "$INPUT_PUBLIC_KEY"
            one receipt-key "$key"
            one passport "$INPUT_PASSPORT"
            ;;
          *) refuse "The input command is not sign, verify or pull." ;;
        esac
        # attest refuses a flag of another command, so no input is ignored.
        one stage "$INPUT_STAGE"
        guard policy "$INPUT_POLICY"
        one parent "$INPUT_PARENT"
        one baseline "$INPUT_BASELINE"
        switch sigstore "$INPUT_SIGSTORE"
        one trust-config "$INPUT_TRUST_CONFIG"
        one tsa "$INPUT_TSA"
        each evidence "$INPUT_EVIDENCE"
        one release "$INPUT_RELEASE"
        one name "$INPUT_NAME"
        one version "$INPUT_VERSION"
        each exclude "$INPUT_EXCLUDE"
        switch no-reward-training "$INPUT_NO_REWARD_TRAINING"
        if [[ "$INPUT_SCAN" == false ]]; then
          if [[ "$INPUT_COMMAND" == sign ]]; then args+=(--no-scan); fi
        else
          switch scan "$INPUT_SCAN"
        fi
        switch oms "$INPUT_OMS"
        switch force "$INPUT_FORCE"
        each identity "$INPUT_IDENTITY"
        each issuer "$INPUT_ISSUER"
        one trusted-root "$INPUT_TRUSTED_ROOT"
        each tsa-root "$INPUT_TSA_ROOT"
        switch allow-withheld "$INPUT_ALLOW_WITHHELD"
        switch allow-missing "$INPUT_ALLOW_MISSING"
        guard expect-digest "$INPUT_EXPECT_DIGEST"
        one parent-model "$INPUT_PARENT_MODEL"
        one receipt "$INPUT_RECEIPT"
        each only "$INPUT_ONLY"

        python="$RUNNER_TEMP/attest-venv/bin/python"
        if [[ "$INPUT_INSTALL" == false ]]; then python="$INPUT_PYTHON"; fi
        places=()
        for place in "$INPUT_MODEL" "$INPUT_FOLDER"; do
          if [[ "$place" == -* ]]; then place="./$place"; fi
          if [[ -n "$place" ]]; then places+=("$place"); fi
        done

        # The log shows text from passports and reports. The runner must not obey any of it.
        resume="$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
        echo "::stop-commands::$resume"
        trap 'rm -f "$scratch/signing.key"; echo "::$resume::"' EXIT
        status=0
        "$python" -I -m attest "$INPUT_COMMAND" "${places[@]}" --json "${args[@]}" \
          >"$scratch/result.json" 2>"$scratch/errors" </dev/null || status="$?"
        cat "$scratch/errors"

        "$python" -I -X utf8 - "$INPUT_COMMAND" "$scratch/result.json" <<'PYTHON'
        import contextlib, io, json, os, sys, textwrap
        from pathlib import Path

        from attest.cli import views
        from attest.core.decision.results import Failure, Signed
        from attest.core.decision.results import Verification

        command, path = sys.argv[1:]
        text = Path(path).read_text()
        result = json.loads(text)
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            if "exit_code" in result:
                views.show_reasons(Failure.model_validate_json(text).reasons)
            elif command == "sign":
                from attest.cli.sign import show_signed

                show_signed(Signed.model_validate_json(text))
            else:
                views.show_verification(Verification.model_validate_json(text))
        print(shown.getvalue())

        decision = result.get("decision", "signed")
        with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"decision={decision}\nresult={path}", file=outputs)
            for name in ("model", "passport"):
                print(f"{name}-digest={result.get(f'{name}_digest') or ''}", file=outputs)
        # Nothing can close an indented block, so none of it is read as Markdown or HTML.
        block = textwrap.indent(shown.getvalue(), "    ")
        if len(block) > 200_000:  # GitHub drops a summary of more than 1 MiB.
            block = block[:200_000] + "\n\nCut short. The log has the rest.\n"
        with open(os.environ["GITHUB_STEP_SUMMARY"], "a") as summary:
            print(f"### attest {command}: {decision}\n\n{block}", file=summary)
        PYTHON
        exit "$status"
