# make dist writes a release into DIST, and make publish signs and pushes it. The Makefile includes this file.
# One commit and one version of Go give the same bytes in any clone.

# The version is the tag vX.Y.Z on this commit, with -dirty if files were changed.
# Without such a tag it is v0.0.0-dev.
VERSION ?= $(or $(shell git describe --tags --exact-match --dirty --match 'v[0-9]*' 2>/dev/null),v0.0.0-dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

release := $(patsubst v%,%,$(VERSION))
binaries := $(foreach platform,$(PLATFORMS),credbroker_$(release)_$(subst /,_,$(platform)))
images := $(addsuffix .image.tar,$(filter credbroker_$(release)_linux_%,$(binaries)))
sboms := $(addsuffix .cdx.json,$(binaries))
chart := credbroker-$(release).tgz
sha256sum := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: dist dist-version dist-binaries dist-sboms dist-images dist-chart publish

dist: dist-chart dist-binaries dist-sboms dist-images ## Build the binaries, their SBOMs, the images and the chart
	cd '$(DIST)' && $(sha256sum) $(binaries) $(sboms) $(images) $(chart) > SHA256SUMS

# The version is also the image's tag, which cannot contain a "+".
dist-version:
	@[[ '$(release)' =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || { echo 'VERSION: "$(VERSION)" is not like v1.2.3 or v1.2.3-rc.1' >&2; exit 1; }
	@mkdir -p '$(DIST)'

dist-binaries: dist-version
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath -ldflags '-s -w -X main.version=v$(release)' \
			-o '$(DIST)'/credbroker_$(release)_$${platform/\//_} ./cmd/credbroker || exit; \
	done

dist-sboms: dist-binaries
	dist=$$(cd '$(DIST)' && pwd) && for binary in $(binaries); do \
		go -C tools run ./sbom "$$dist/$$binary" v$(release) > "$$dist/$$binary.cdx.json" || exit; \
	done

dist-images: dist-binaries
	dist=$$(cd '$(DIST)' && pwd) && for image in $(images); do \
		go -C tools run ./image "$$dist/$${image%.image.tar}" credbroker:$(release) "$$dist/$$image" || exit; \
	done

# Helm is the only outside program that a release needs. If it is not on PATH, micromamba installs it alone.
helm_package := $(shell grep '^kubernetes-helm' tools/conda-packages.txt)
HELM_DIR := $(dir $(TOOLS_DIR))$(subst =,-,$(helm_package))

# An archive records when each file was changed, so it is made from a copy with one date.
dist-chart: dist-version
	@command -v helm >/dev/null || [ -x '$(HELM_DIR)/bin/helm' ] || \
		micromamba create -y -q -p '$(HELM_DIR)' --override-channels -c conda-forge $(helm_package) || \
		{ echo 'make dist needs helm, or micromamba to install it' >&2; exit 1; }
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && cp -RL deploy/chart "$$copy" && \
	TZ=UTC find "$$copy" -exec touch -t 200001010000 {} + && \
	PATH="$$PATH:$(HELM_DIR)/bin" helm package "$$copy/chart" --version $(release) --app-version $(release) --destination '$(DIST)'

# It needs cosign, crane and helm, and a login to REGISTRY. Without COSIGN_FLAGS, cosign signs as the CI job.
# The chart and the index are signed by their digests, since a tag can be moved meanwhile.
publish: ## Sign what make dist built, and push the image and the chart to REGISTRY
	@[ -n '$(REGISTRY)' ] || { echo 'make publish needs REGISTRY, such as registry.example.com/team' >&2; exit 1; }
	cosign sign-blob --yes $(COSIGN_FLAGS) --bundle '$(DIST)/SHA256SUMS.sigstore.json' '$(DIST)/SHA256SUMS'
	set -e; for image in $(images); do \
		architecture=$${image##*_}; \
		manifests+=" --manifest $$(crane push '$(DIST)'/$$image '$(REGISTRY)/credbroker:$(release)'-$${architecture%%.*})"; \
	done; \
	index=$$(crane index append $$manifests --tag '$(REGISTRY)/credbroker:$(release)'); \
	cosign sign --yes $(COSIGN_FLAGS) "$$index"
	set -e; pushed=$$(helm push $(HELM_PUSH_FLAGS) '$(DIST)/$(chart)' 'oci://$(REGISTRY)/charts' 2>&1 | tee /dev/stderr | grep -o 'sha256:[0-9a-f]*'); \
	cosign sign --yes $(COSIGN_FLAGS) '$(REGISTRY)/charts/credbroker'@$$pushed
