# Commands run one after another, since each fills a small machine.
.NOTPARALLEL:
.PHONY: test race vet lint docs api e2e bench soak fuzz cluster

MODULES := . ctrlruntime test examples/controllerruntime
SUITES ?= apply children bundle input cache outage status references watches agent sweep
FUZZTIME ?= 1m
GOLANGCI_LINT ?= golangci-lint

# Other projects' files, which some tests and benchmarks read. See CONTRIBUTING.md.
DATA := OARLOCK_BUNDLES OARLOCK_UPGRADES OARLOCK_HEALTH OARLOCK_PODS
$(foreach name,$(DATA),$(eval export override $(name) := $(abspath $($(name)))))

# Unit tests and Examples, on fakes. They need only Go.
test:
	go test ./...
	cd ctrlruntime && go test ./...
	cd examples/controllerruntime && go test ./...

# On one core, since Go 1.26's race detector can crash when two threads fire timers of one synctest bubble.
race:
	go test -race -cpu 1 ./...
	cd ctrlruntime && go test -race -cpu 1 ./...

# The type check. It covers the benchmarks too.
vet:
	for module in $(MODULES); do (cd $$module && go vet ./...) || exit 1; done

# In one workspace, the dependencies are analysed once and not for each module. The linter's cache
# holds absolute paths, so each checkout has its own: with another's, it would miss the nolint comments.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/oarlock/lint$(CURDIR)
lint:
	dir="$$(mktemp -d)" && trap 'rm -r "$$dir"' EXIT && export GOWORK="$$dir/go.work" && \
		go work init $(abspath $(MODULES)) && $(GOLANGCI_LINT) run $(addsuffix /...,$(abspath $(MODULES)))

# The manual's Go blocks compile, and its links lead to a heading.
docs:
	cd test && go test -count=1 ./docs

# Fails on a break of the last release's exported API that CHANGELOG.md does not name.
api:
	.ci/apidiff

# Each test package starts its own control plane; see test/controlplane.
e2e:
	@test -n "$(OARLOCK_BUNDLES)" || echo "OARLOCK_BUNDLES is not set: the tests on published manifests will be skipped (see CONTRIBUTING.md)."
	cd test && export OARLOCK_RELEASES="$$(../.ci/release --all)" && \
		go test -count=1 -p 1 -parallel 8 -timeout 30m $(E2EFLAGS) ./faults ./e2e/... && \
		go test -count=1 -race -run TwentyGoroutines ./e2e/apply

bench:
	@echo "| Work | oarlock | Against | Theirs | Ratio | Target |"
	@echo "|---|--:|---|--:|--:|---|"
	@cd test && for suite in $(SUITES); do go run ./bench/$$suite || exit 1; done

soak:
	cd test && go run ./soak

fuzz:
	go test ./selector -run '^$$' -fuzz '^FuzzParse$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./watchkeys -run '^$$' -fuzz '^FuzzResolve$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./watchkeys -run '^$$' -fuzz '^FuzzParseKey$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed -run '^$$' -fuzz '^FuzzResponse$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed -run '^$$' -fuzz '^FuzzUnstructured$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed/delta -run '^$$' -fuzz '^FuzzRoundTrip$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed/wire -run '^$$' -fuzz '^FuzzCheck$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed/wire -run '^$$' -fuzz '^FuzzParseEvent$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./informer/internal/packed/wire -run '^$$' -fuzz '^FuzzReadList$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x

# Unlike go run, go tool passes a SIGTERM on.
cluster:
	@cd test && exec go tool cluster
