CARGO ?= cargo
# --all-features adds the EC2 kinds, whose SDK takes 10 GB of memory to build.
FEATURES ?=
WEB := crates/inspect/web
SCRIPTS := .ci/run $(wildcard scripts/*)
CHART := charts/plumbline
DEBUG := $(or $(CARGO_TARGET_DIR),target)/debug
# Runs Helm or actionlint, which it downloads once.
PINNED := $(DEBUG)/examples/pinned
# With `always`, `make test` fails where it cannot run the end-to-end tests. Otherwise it says so, and leaves them out.
E2E ?= if-possible

# Cluster tests mostly wait, so more of them run at once than a small machine has cores.
export RUST_TEST_THREADS ?= 6
# A test installs the system package that it needs, if that is missing. With 0 it fails, and names the command.
export PLUMB_INSTALL_TOOLS ?= 1

.PHONY: help up pinned tools unit test e2e faults soak bench microbench fuzz lint format audit

help: ## List these tasks
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

up: ## Run a local control plane with the quickstart; ARGS are passed to `plumb up`
	$(CARGO) run --profile quick --locked --package plumbline --bin plumb -- up examples/quickstart $(ARGS)

# With the whole workspace, so that its dependencies have the tests' features and are built only once.
pinned:
	$(CARGO) build --workspace --locked --example pinned

tools: pinned ## Install the browser, Lua, Graphviz, Helm and the registry that tests use, if they are missing
	$(PINNED) helm version --short
	scripts/tools chromium chromedriver lua5.1 dot script docker-registry

unit: ## Run the unit tests, which need no cluster and install nothing; ARGS filters them by name
	$(CARGO) test --workspace --locked $(FEATURES) --lib --bins --no-fail-fast $(ARGS)

# A full run installs the tools first, so that no test waits for apt while it holds up others.
test: $(if $(ARGS),,tools) ## Run all tests; ARGS filters them by name, and only what those need is installed
	$(CARGO) test --workspace --locked $(FEATURES) --no-fail-fast $(ARGS)
ifeq ($(ARGS),)
	@if [ $(E2E) = always ] || scripts/confine true; then $(MAKE) e2e; else echo "Left out the end-to-end tests."; fi
endif

# They reach no network, so all that they need is fetched first. They mostly wait, so all start at once.
e2e: ## Run the end-to-end tests, on a node with real pods; needs root. ARGS filters them by name
	@scripts/confine true
	$(CARGO) build --workspace --locked $(FEATURES) --bins --example pinned --example pod
	$(PINNED) --node
	$(CARGO) test --workspace --locked $(FEATURES) --test e2e --config "target.'cfg(unix)'.runner = ['$(CURDIR)/scripts/confine']" \
		-- --ignored --test-threads 32 $(ARGS)

faults: ## Crash the programs at every write and run mixes of faults; ARGS are passed to the harness
	$(CARGO) build --workspace --locked --bins --example faults
	$(DEBUG)/examples/faults --plumb $(DEBUG)/plumb --aws $(DEBUG)/plumb-aws --reports $(DEBUG)/../faults $(ARGS)

soak: ## Churn under faults for 30 minutes, and check that nothing has leaked
	$(MAKE) faults ARGS='--soak 30 $(ARGS)'

bench: ## Measure the controllers against a real API server; ARGS are passed to `plumb-bench`
	$(CARGO) build --release --locked --package plumbline --package plumb-bench
	$(or $(CARGO_TARGET_DIR),target)/release/plumb-bench $(ARGS)

microbench: ## Time the planner and the built-in functions; ARGS filters them by name
	$(CARGO) bench --locked --package plumb-bench --bench micro -- $(ARGS)

fuzz: ## Fuzz the parsers and evaluators; ARGS are the seconds for each target, and any targets. Needs a C++ compiler
	CARGO=$(CARGO) scripts/fuzz $(ARGS)

lint: pinned ## Check formatting, Clippy, dependencies, scripts, the chart, workflows and the page; needs cargo-deny and shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked $(FEATURES) -- --deny warnings
	$(CARGO) deny --locked check licenses bans sources
	shellcheck $(SCRIPTS)
	$(PINNED) actionlint .github/workflows/*.yaml
	$(PINNED) helm lint --strict --quiet $(CHART)
	scripts/promtool check rules $(CHART)/monitoring/alerts.yaml
	scripts/promtool test rules $(CHART)/monitoring/alerts.test.yaml
	scripts/tools luacheck npm
	luacheck --quiet --std lua51 --read-globals obj -- crates/cli/src/argocd
	cd $(WEB) && npm ci --silent && npm run --silent lint

format: ## Format the code
	$(CARGO) fmt --all

audit: ## Check dependencies against security advisories; needs cargo-deny and the internet
	$(CARGO) deny --locked check advisories
