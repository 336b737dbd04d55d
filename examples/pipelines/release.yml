# Copy to .github/workflows/release.yml. It expects attest's source at .github/actions/attest,
# as a submodule or a copy, and your attest.toml and policy.toml at the repository's root.
name: release

on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  # Training runs other people's code, so this job gets no identity to sign with.
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Train and evaluate
        run: ./train.sh --model out/model --reports out/reports # yours
      - uses: actions/upload-artifact@v4
        with:
          name: unsigned
          path: out
          include-hidden-files: true

  sign:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          submodules: true
      - uses: actions/download-artifact@v5
        with:
          name: unsigned
          path: out
      - uses: ./.github/actions/attest
        with:
          command: sign
          model: out/model
          sigstore: true
          release: attest.toml
          version: ${{ github.sha }}
          evidence: out/reports
          policy: policy.toml
          stage: production
      - uses: actions/upload-artifact@v4
        with:
          name: signed
          path: out/model
          include-hidden-files: true # They are signed too.

  deploy:
    needs: sign
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          submodules: true
      - uses: actions/download-artifact@v5
        with:
          name: signed
          path: model
      - uses: ./.github/actions/attest
        id: gate
        with:
          command: verify
          model: model
          identity: https://github.com/${{ github.repository }}/.github/workflows/release.yml@refs/heads/main
          issuer: https://token.actions.githubusercontent.com
          policy: policy.toml
          receipt: receipt.json
          signing-key: ${{ secrets.RECEIPT_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: receipt
          path: receipt.json
          if-no-files-found: ignore
      - name: Deploy
        env:
          MODEL_DIGEST: ${{ steps.gate.outputs.model-digest }}
        run: ./deploy.sh model "$MODEL_DIGEST" # yours
