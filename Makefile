# Programs that the tests need are kept here, outside the checkout.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/crdsync-tools

# TAGS=tools adds the tests that need helm, kubectl and Chromium; "make tools" installs helm.
TAGS ?=
# A release of Kubernetes to test on in place of the default, such as 1.29.
KUBERNETES ?=
RUN ?= .
PACKAGES ?= ./...

export CGO_ENABLED = 0
export CRDSYNC_TOOLS = $(TOOLS)
export PATH := $(TOOLS)/bin:$(PATH)

with-control-plane = KUBEBUILDER_ASSETS=$$(test/tools/control-plane.sh $(TOOLS) $(KUBERNETES)) && export KUBEBUILDER_ASSETS &&
# The tests mostly wait for the API server, so more run at once than there are cores. "make lint" does the vetting.
go-test = go test -tags '$(TAGS)' -vet off -count 1 -parallel 10 -timeout 60m
# Without this, each package of tests would link a crdsync of its own.
with-binary = CRDSYNC_BINARY=$${CRDSYNC_BINARY:-$(CURDIR)/bin/crdsync}
with-race-binary = CRDSYNC_BINARY=$(CURDIR)/bin/crdsync-race

.PHONY: build build-race unit test race race-daemon faults corpus oracle window flux fleet fuzz bench demo lint api plugin tools cosign schema

build: ## Build bin/crdsync
	go build -o bin/crdsync ./cmd/crdsync

build-race: ## Build bin/crdsync-race, with the race detector
	CGO_ENABLED=1 go build -race -o bin/crdsync-race ./cmd/crdsync

unit: ## Run the quick tests, which need no control plane, and check their coverage
	@test/tools/unit.sh $(PACKAGES)

test: build ## Run the tests, on a real API server
	$(if $(TAGS),,@echo 'Leaving out the tests that need helm, kubectl and Chromium; see docs/development.md.')
	$(if $(CRDSYNC_CORPUS),,@echo 'Skipping the tests on real charts: CRDSYNC_CORPUS is not set.')
	$(with-control-plane) $(with-binary) $(go-test) -run '$(RUN)' $(PACKAGES)

race: build-race ## Run the tests, and the binary under them, with the race detector
	$(with-control-plane) $(with-race-binary) CGO_ENABLED=1 $(go-test) -race -run '$(RUN)' $(PACKAGES)

# Between them, these have the daemon reload, elect a leader, repair, hold waves, share CRDs, follow a glob and serve each route.
daemon-tests = TestConfigReload TestReloadsLeakNoGoroutines TestWebhookPollsAtOnce TestStatusPageOfLeaderAndStandby \
	TestBlockedDaemonSendsNoSchemaTwiceAndTriesAgain TestHeldWavesAreReleasedOneByOne TestNoCredentialLeaks \
	TestAnInventoryOfTheLastReleaseOpensWithNoWriteToACRD TestAMatchThatIsPolledAfterItsReleaseWentHasNotFailed
race-daemon: build-race ## Run a few of the daemon's tests, with the race detector in the daemon
	@for name in $(daemon-tests); do grep -rq "^func $$name(" test/e2e || { echo "There is no $$name; mend daemon-tests in the Makefile."; exit 1; }; done
	$(with-control-plane) $(with-race-binary) $(go-test) -run "^($$(echo $(daemon-tests) | tr ' ' '|'))$$" ./test/e2e

faults: ## Try each fault at every write
	$(with-control-plane) $(go-test) -parallel 16 -v -run TestOneMoreSync ./test/e2e -every-fault

corpus: build tools ## Take every project of the corpus through its versions, and hold each chart against Helm 4
	$(with-control-plane) $(with-binary) $(go-test) -tags tools -v -run 'TestCorpus(Projects|Charts)' ./test/e2e ./source/internal/render -whole-corpus

CHANGES ?= 2000
oracle: ## Hold the findings on CHANGES generated changes against the server
	$(with-control-plane) $(go-test) -v ./test/oracle -changes $(CHANGES)

window: ## Sync and migrate 10,000 objects under clients that keep writing, 20 times each
	$(with-control-plane) $(go-test) -v -run TestEveryAcknowledged ./test/e2e -window-rounds 20 -window-objects 10000

flux: build ## Run the tests with Flux's real kustomize-controller, which is built the first time
	KUSTOMIZE_CONTROLLER=$$(test/tools/kustomize-controller.sh $(TOOLS)) && export KUSTOMIZE_CONTROLLER && \
		$(with-control-plane) $(with-binary) $(go-test) -tags flux -v -run '$(RUN)' ./test/flux

fleet: build tools ## Hold real charts under Helm 3 and Helm 4, and send every upgrade of the corpus through admission
	$(with-control-plane) $(with-binary) $(go-test) -tags fleet -v -run '$(RUN)' ./test/fleet

FUZZTIME ?= 3m
fuzz: ## Run each fuzz target for FUZZTIME
	for package in $$(go list ./...); do for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package || exit; done; done

bench: tools ## Measure against fluxcd/pkg/ssa and the last release, on a real API server
	$(with-control-plane) go test -run '^$$' -bench '$(RUN)' -benchtime 1x -timeout 120m -v ./test/bench

demo: build ## Show a Helm upgrade that succeeds only after crdsync, and a harmful one that is refused
	@$(with-control-plane) go run ./test/demo bin/crdsync

lint: ## Run go vet and golangci-lint, on tests too
	test/tools/install.sh $(TOOLS) golangci-lint golangci-lint=2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
	go vet -tags tools,flux,fleet ./...
	$(TOOLS)/bin/golangci-lint run --build-tags tools,flux,fleet ./...

APIDIFF = v0.0.0-20260410095643-746e56fc9e2f
api: ## Compare the exported Go API with the last release's
	test/tools/install.sh $(TOOLS) apidiff =$(APIDIFF) golang.org/x/exp/cmd/apidiff@$(APIDIFF)
	test/tools/api.sh $(TOOLS)

plugin: build ## Pack bin/crdsync as a Helm plugin
	deploy/helm-plugin/package.sh bin/crdsync $$(sed -n 's/^version: //p' deploy/chart/Chart.yaml) bin/helm-crdsync.tgz

tools: ## Install Helm 4 as helm, and Helm 3 as helm3, for TAGS=tools
	test/tools/install.sh $(TOOLS) helm3 kubernetes-helm=3.19.0 helm.sh/helm/v3/cmd/helm@v3.19.0
	test/tools/install.sh $(TOOLS) helm kubernetes-helm=4.2.0 helm.sh/helm/v4/cmd/helm@v4.2.0

cosign: ## Install cosign 2 and 3, to make source/testdata/signatures again
	test/tools/install.sh $(TOOLS) cosign2 cosign=2.6.0 github.com/sigstore/cosign/v2/cmd/cosign@v2.6.0
	test/tools/install.sh $(TOOLS) cosign3 cosign=3.0.4 github.com/sigstore/cosign/v3/cmd/cosign@v3.0.4

schema: ## Write the config's JSON Schema from its types
	go run ./cmd/crdsync schema > docs/config.schema.json
	cp docs/config.schema.json deploy/chart/config.schema.json
