#!/usr/bin/env bash
# Builds the images and runs this suite, for make test-e2e. Its arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$PWD/bin/e2e
arch=$(go env GOHOSTARCH)
host=$(go env GOHOSTOS)/$arch

if [ -z "${E2E_KUBECONFIG-}${E2E_LOAD_IMAGE-}" ]; then
  test/e2e/node/run.sh --check
  set -- -exec "'$PWD/test/e2e/node/run.sh'" "$@"
else
  : "${E2E_KUBECONFIG:?is needed with E2E_LOAD_IMAGE}" "${E2E_LOAD_IMAGE:?is needed with E2E_KUBECONFIG}"
  E2E_KUBECONFIG=$(realpath "$E2E_KUBECONFIG")
fi

make --silent dist VERSION=v0.0.0-dev DIST="$out" PLATFORMS="$(printf '%s\n' "linux/$arch" "$host" | sort -u | xargs)"
ln -sf "credbroker_0.0.0-dev_${host/\//_}" "$out/credbroker"
CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags '-s -w' -o "$out/workload" ./test/e2e/workload
go -C tools run ./image "$out/workload" workload:e2e "$out/workload.image.tar"

# The upgrade starts from the last release, which its own Makefile builds once.
released=$out/$LAST_RELEASE
if [ ! -e "$released/SHA256SUMS" ]; then
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  git archive "$LAST_RELEASE" | tar -x -C "$source"
  make --silent -C "$source" dist VERSION=v0.0.0-released DIST="$released" PLATFORMS="linux/$arch"
fi

# As in make dist, so that the two share compiled packages.
CGO_ENABLED=0 go test -trimpath -vet=off -count=1 -v -timeout 60m ./test/e2e "$@" -args -built="$out" -released="$released"
