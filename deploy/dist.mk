# make dist writes a release into DIST. The Makefile includes this file.

# The version is that of the tag vX.Y.Z on this commit, with -dirty if files were
# changed since, or else marks a snapshot.
VERSION ?= $(or $(shell git describe --tags --exact-match --dirty --match 'v[0-9]*' 2>/dev/null),v0.0.0-dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

release := $(patsubst v%,%,$(VERSION))
binaries := $(foreach platform,$(PLATFORMS),credbroker_$(release)_$(subst /,_,$(platform)))
images := $(addsuffix .image.tar,$(filter credbroker_$(release)_linux_%,$(binaries)))
chart := credbroker-$(release).tgz
sha256sum := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: dist dist-version dist-binaries dist-images dist-chart

dist: dist-chart dist-binaries dist-images ## Build the binaries, the images and the chart
	cd '$(DIST)' && $(sha256sum) $(binaries) $(images) $(chart) > SHA256SUMS

# One version must do for the chart and for the image's tag, which cannot hold a "+".
dist-version:
	@[[ '$(release)' =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || { echo 'VERSION: "$(VERSION)" is not like v1.2.3 or v1.2.3-rc.1' >&2; exit 1; }
	@mkdir -p '$(DIST)'

dist-binaries: dist-version
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath -ldflags '-s -w -X main.version=v$(release)' \
			-o '$(DIST)'/credbroker_$(release)_$${platform/\//_} ./cmd/credbroker || exit; \
	done

dist-images: dist-binaries
	dist=$$(cd '$(DIST)' && pwd) && for image in $(images); do \
		go -C tools run ./image "$$dist/$${image%.image.tar}" credbroker:$(release) "$$dist/$$image" || exit; \
	done

dist-chart: dist-version tools
	helm package deploy/chart --version $(release) --app-version $(release) --destination '$(DIST)'
