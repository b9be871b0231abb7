name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      attestations: write # for the provenance
      contents: write # for the release's files
      id-token: write # to sign as this workflow
      packages: write # for the image and the chart
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-go@7a3fe6cf4cb3a834922a1244abfce67bcef6a0c5 # v6.2.0
        with:
          go-version: "1.26"
          check-latest: true
          cache: false # Another run could have written to it.
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3
        with:
          init-shell: none
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-checksums: dist/SHA256SUMS
      - run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          make tools publish VERSION="$GITHUB_REF_NAME" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
