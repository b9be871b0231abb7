# Outside programs come from conda-forge through micromamba, into a cache folder.
# Without micromamba, whatever is on PATH is used, and tests that lack a program skip.
TOOLS_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/credbroker/tools-$(firstword $(shell cksum < tools/conda-packages.txt))
export PATH := $(TOOLS_DIR)/bin:$(PATH)
export AWS_EC2_METADATA_DISABLED := true
# A shared cache replays findings by another checkout's paths, and fails once that is gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
# Each set of build flags compiles every dependency again, which takes minutes.
# So all but the race detector use the release's.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
SHELL := bash

OLD_PYTHON_DIR := $(dir $(TOOLS_DIR))python-$(firstword $(shell cksum < client/python/oldest-packages.txt))

# make lint runs vet. Each build mode would otherwise analyze every dependency again.
GO_TEST := go test -vet=off -count=1
GO_TOOL := go tool -modfile=tools/go.mod
GENERATED := api deploy/crds client/python/src/credbroker/v1 docs
FUZZTIME ?= 30s
# Tests of upgrades start from this commit.
export LAST_RELEASE := 1be815f0e13e8469bf96dc7af1684ad74679d62e

.PHONY: build help test test-unit test-go test-python test-cloud test-old-controller test-e2e check-node last-release cover vulncheck tools lint generate generate-kube check-generated fuzz bench

build: ## Build bin/credbroker
	go build -o bin/credbroker ./cmd/credbroker

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# -short skips each test that needs an outside program. Without the race detector,
# virtual time can run on several threads, and -cpu makes sure that it does.
# None of these runs the binary, so Go's cache knows which packages a change concerns.
test-unit: ## Run the tests that need only Go, for the packages that changed
	go test -vet=off -short -cpu 4 $$(go list ./... | grep -v '/test/')

test: test-go test-python ## Run every test, with the race detector

# The race detector would only slow the tests of what runs in another process. The others build the binary
# too, so -exec gives them CGO_ENABLED=0 again. Three packages run at a time, since many wait for an API server.
# test/hostile uses every core, so it runs alone.
NO_RACE := compat daemon e2e install
test-go: tools last-release examples/node/node_modules
	export TEST_SKIP_LOG=$$(mktemp); trap 'cat "$$TEST_SKIP_LOG"; rm "$$TEST_SKIP_LOG"' EXIT; \
	CGO_ENABLED=1 $(GO_TEST) -race -exec 'env CGO_ENABLED=0' -p 3 -timeout 30m $$(go list ./... | grep -v $(patsubst %,-e /test/%,$(NO_RACE) hostile)) && \
	$(GO_TEST) -p 3 -timeout 30m $(addprefix ./test/,$(NO_RACE)) && \
	$(GO_TEST) -timeout 30m ./test/hostile

test-python: tools $(OLD_PYTHON_DIR)
	@if python3 -c 'import boto3, grpc_status, pytest, azure.core' 2>/dev/null; then cd client/python && python3 -m pytest -q; \
	else echo 'SKIP client/python: pytest, grpcio-status, boto3 or azure-core is not installed'; [ "$$CI" != true ]; fi
	@if [ -d '$(OLD_PYTHON_DIR)' ]; then cd client/python && '$(OLD_PYTHON_DIR)/bin/python' -m pytest -q; \
	else echo 'SKIP client/python on its oldest versions: micromamba is not installed'; [ "$$CI" != true ]; fi

# test-go runs the first form too. SETTINGS counts only on the command line, so that a variable
# left in a shell cannot lead to a real account.
ifneq ($(origin SETTINGS),command line)
test-cloud: tools ## Check what the code assumes of the clouds, on simulators or, with SETTINGS=FILE, in a test account
	$(GO_TEST) -v -run Contract ./test/cloud
else
test-cloud:
	@go build -o bin/test-cloud ./test/cloud
	@exec bin/test-cloud '$(SETTINGS)'
endif

# Not part of test, since it downloads modules.
test-old-controller: ## Check the Go guide's recipe for controller-runtime v0.20
	$(GO_TEST) -run ControllerRuntimeV020 ./test/clients -old-controller

# For a cluster of your own, set E2E_KUBECONFIG and E2E_LOAD_IMAGE. E2E_FLAGS go to go test.
test-e2e: tools last-release ## Install the release on a real node, and run the manual's commands there
	test/e2e/run.sh $(E2E_FLAGS)

check-node: tools ## Say why test-e2e cannot start its own node here, if it cannot
	@test/e2e/node/run.sh --check

# A shallow clone lacks it. If it cannot be fetched, the tests that need it say so.
last-release:
	-@git cat-file -e '$(LAST_RELEASE)^{commit}' 2>/dev/null || git fetch --depth=1 origin $(LAST_RELEASE)

# Most end-to-end tests run the binary, which is not instrumented, so this is a lower bound.
cover: tools ## Write the tests' coverage to bin/cover.html, and print the total
	@mkdir -p bin
	$(GO_TEST) -p 2 -timeout 30m -coverpkg=./... -coverprofile=bin/cover-all.out ./...
	grep -Ev '\.pb\.go|zz_generated|/test/|/internal/testenv/' bin/cover-all.out > bin/cover.out
	go tool cover -html=bin/cover.out -o bin/cover.html
	@go tool cover -func=bin/cover.out | tail -n 1

# Not part of lint: its result changes with its online database, not with the code.
vulncheck: ## Look for known vulnerabilities with govulncheck
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./...

OLD_API_SERVER := $(TOOLS_DIR)/bin/kube-apiserver-oldest

tools: $(TOOLS_DIR)/.complete $(OLD_API_SERVER) ## Install the outside programs that tests and checks use

$(TOOLS_DIR)/.complete:
	@if command -v micromamba >/dev/null; then \
		echo 'Installing test programs into $(TOOLS_DIR)' && rm -rf '$(TOOLS_DIR)' && \
		micromamba create -y -q -p '$(TOOLS_DIR)' --override-channels -c conda-forge -f tools/conda-packages.txt && \
		{ ! command -v apt-get >/dev/null || tools/get-debian-programs.sh '$(TOOLS_DIR)/bin'; } && touch '$@'; \
	else echo 'No micromamba: using the programs on PATH. tools/conda-packages.txt lists them.'; fi

# The oldest Kubernetes that is supported is the chart's kubeVersion.
$(OLD_API_SERVER): | $(TOOLS_DIR)/.complete
	@! command -v micromamba >/dev/null || { \
		micromamba create -y -q -p '$(TOOLS_DIR)/oldest' --override-channels -c conda-forge kubernetes-server=1.29 && \
		ln -s ../oldest/bin/kube-apiserver '$@'; }

$(OLD_PYTHON_DIR):
	@! command -v micromamba >/dev/null || \
		micromamba create -y -q -p '$@' --override-channels -c conda-forge -f client/python/oldest-packages.txt || { rm -rf '$@'; false; }

examples/node/node_modules: examples/node/package-lock.json | tools
	@! command -v npm >/dev/null || npm --prefix examples/node ci

lint: tools examples/node/node_modules ## Run the linters and type checkers
	go build ./...
	golangci-lint run --timeout 30m ./...
	cd tools && golangci-lint run --timeout 30m ./...
	actionlint
	zizmor --offline .github/workflows
	buf lint
	buf format --diff --exit-code
	cd client/python && ruff check . ../../examples/python && ruff format --check . ../../examples/python && mypy
	npm --prefix examples/node run lint

generate: tools $(OLD_PYTHON_DIR) generate-kube ## Write the generated files again
	buf generate
	PATH='$(OLD_PYTHON_DIR)/bin':"$$PATH" client/python/generate.sh
	$(GO_TEST) ./test/docs -update

generate-kube:
	$(GO_TOOL) controller-gen object crd paths=./api/v1alpha1 output:crd:dir=deploy/crds

check-generated: ## Fail if a generated file, or go.mod, is out of date
	@sums() { find $(GENERATED) -type f -not -name '*.pyc' | sort | xargs cksum; }; before=$$(sums); \
	$(MAKE) --no-print-directory generate && diff <(echo "$$before") <(sums) || { echo 'Commit what make generate changed.'; exit 1; }
	go mod tidy -diff

fuzz: ## Fuzz each parser for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | while IFS=: read -r file func; do \
		go test -run '^$$' -fuzz "^$${func#func }$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit 1; done

# Vault is the peer to compare with. Nothing else needs it, so it has its own folder.
VAULT_DIR := $(dir $(TOOLS_DIR))vault-2
BENCH ?= .

bench: tools ## Measure what docs/background/performance.md reports, in about half an hour
	@[ -x '$(VAULT_DIR)/bin/vault' ] || ! command -v micromamba >/dev/null || \
		micromamba create -y -q -p '$(VAULT_DIR)' --override-channels -c conda-forge vault=2
	@mkdir -p bin
	set -o pipefail; PATH="$$PATH:$(VAULT_DIR)/bin" $(GO_TEST) -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m -p 1 ./test/bench ./test/hostile ./test/keyvault | tee bin/bench.txt
	$(GO_TEST) -run '^$$' -bench '$(BENCH)' -p 1 ./resolver/... ./server/internal/...
	$(GO_TEST) -v -run 'ColdStart|OverADay' ./server -day-roles 2000
	@printf '\n%-76s %8s   %s\n' Measure Result Target; grep '^\* ' bin/bench.txt || true

-include deploy/dist.mk
