name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0 # The upgrade test builds the last release.
      - uses: actions/setup-go@7a3fe6cf4cb3a834922a1244abfce67bcef6a0c5 # v6.2.0
        with:
          go-version: "1.26"
          check-latest: true
          cache-dependency-path: "**/go.sum"
      # With no environment given, this installs only micromamba. make installs the rest.
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3
        with:
          init-shell: none
      - run: .ci/run
      # This runner has cgroup v2, so .ci/run cannot start its own node.
      - run: |
          kind create cluster --kubeconfig "$RUNNER_TEMP/kind"
          make test-e2e E2E_KUBECONFIG="$RUNNER_TEMP/kind" E2E_LOAD_IMAGE='kind load image-archive'
