# Copy this to .github/workflows/ in the repository that holds your manifests.
# It fails a pull request that has a new error or warning, or that may give any caller more.
# To approve the gains, add the label access-approved. After a later push, remove it and add it again.
# Whoever may label a pull request can approve, so also require a review.
name: Cloud access

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      OVERLAY: overlays/prod
    steps:
      - uses: actions/checkout@v6
        with:
          path: new
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: old
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      # Pin the version that your broker runs.
      - run: go install github.com/credbroker/credbroker/cmd/credbroker@latest
      - name: Who gains and who loses what
        # Both sides go to files, so that a failed build stops the job and is not read as empty.
        # Add the policy flags that your broker has, such as --broker-namespace.
        shell: bash
        env:
          APPROVED: ${{ github.event.label.name == 'access-approved' }}
        run: |
          kubectl kustomize "old/$OVERLAY" > old.yaml
          kubectl kustomize "new/$OVERLAY" > new.yaml
          credbroker check new.yaml --diff old.yaml --strict --allow-gains="$APPROVED"
