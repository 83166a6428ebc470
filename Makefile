SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help run run-aggregated build server served-plugins check e2e test lint docs test-clients test-oracles long-oracles test-long long-adoption long-etcd long-faults long-wit long-authoring long-kubebuilder long-workloads long-install workloads fuzz bench dist image debug-plugins

SERVED_PLUGINS := plugins/wardle plugins/ban-flunder
PLUGINS := $(SERVED_PLUGINS) plugins/liens plugins/certificates plugins/databases plugins/webapp plugins/projects plugins/prometheus-metrics
# The etcd client's build needs protoc. Where that cannot be had, `make run` does without etcd.
WITH_PROTOC := PROTOC=$$(scripts/tool protoc) && export PROTOC
EVERYTHING := --locked --workspace --all-features

# $(call server,FLAGS)
server = if $(WITH_PROTOC); then features=etcd; else features=; echo "Building without etcd support."; fi; \
	cargo build --locked $(1) --package wasm-apiserver --features "$$features"
# $(call components,BINARY,DIRECTORIES)
components = RUSTC=$$(scripts/tool wasm-rustc) && export RUSTC && for dir in $(2); do \
	CARGO_TARGET_DIR="$(CURDIR)/target/guest" $(1) plugin build $$dir --output target/plugins/$${dir\#\#*/}.wasm; done
# $(call workloads,BINARY)
workloads = go run -C plugins/workloads/prepare . && $(1) plugin build plugins/workloads --output target/plugins/workloads.wasm

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-18s%s\n", $$1, $$2 }' Makefile

run: served-plugins ## Build, and serve wardle and ban-flunder on port 8443 (or PORT=N)
	@KUBECTL=$$(scripts/tool kubectl || echo kubectl) exec target/release/wasm-apiserver serve --secure-port $(or $(PORT),8443) \
		--plugin target/plugins/wardle.wasm --plugin target/plugins/ban-flunder.wasm

run-aggregated: served-plugins ## Build, and run behind a kube-apiserver on port 6443 (or PORT=N)
	@scripts/run-aggregated target/release/wasm-apiserver target/aggregated

server:
	@echo "Building the server. The first build takes some minutes."
	@$(call server,--release --config .cargo/quick-build.toml)

served-plugins: server
	@$(call components,target/release/wasm-apiserver,$(SERVED_PLUGINS))

build: server ## Build target/release/wasm-apiserver and target/plugins/*.wasm
	@$(call components,target/release/wasm-apiserver,$(PLUGINS))

workloads: server ## Build target/plugins/workloads.wasm, which serves Pods, Services and Deployments. It needs Go
	$(call workloads,target/release/wasm-apiserver)

lint: ## Check the Rust code's format, and run clippy
	cargo fmt --all --check
	$(WITH_PROTOC) && cargo clippy $(EVERYTHING) --all-targets -- --deny warnings
	$(WITH_PROTOC) && cargo clippy $(EVERYTHING) --test e2e -- --deny warnings

check: lint ## Lint, and run every test that needs no server (or only TEST=name)
	$(WITH_PROTOC) && cargo test $(EVERYTHING) -- $(TEST)

debug-plugins:
	$(WITH_PROTOC) && cargo test $(EVERYTHING) --test e2e --no-run
	@$(call components,target/debug/wasm-apiserver,$(PLUGINS) tests/plugins/probe tests/plugins/pages)

e2e: debug-plugins ## Test with real kubectl, etcd and kube-apiserver (or only TEST=name)
	@for tool in kubectl etcd kube-apiserver kube-controller-manager openssl prometheus cosign; do scripts/tool $$tool >/dev/null; done
	$(WITH_PROTOC) && cargo test $(EVERYTHING) --test e2e -- $(TEST)

test: check e2e ## Both of the above

docs: debug-plugins ## Write the manual's generated pages again
	$(WITH_PROTOC) && UPDATE_EXPECT=1 cargo test $(EVERYTHING) --bins --test e2e -- the_reference_has

test-oracles: ## Compare our rules with Kubernetes' Go packages, on generated inputs (or only TEST=name)
	$(WITH_PROTOC) && cargo build $(EVERYTHING) --example oracle
	cd tests/oracle && go vet . && go test -count=1 -timeout 30m -v -run '$(TEST)' .

test-clients: debug-plugins test-oracles ## Lint and test with Go, Python, Node.js, Helm and nginx
	$(WITH_PROTOC) && tests/clients/run

test-long: long-oracles long-adoption long-etcd long-faults long-wit long-authoring long-kubebuilder long-workloads long-install fuzz ## Run all that is too slow for CI, in about three hours on two cores

long-etcd: debug-plugins ## Run the end-to-end tests again on etcd 3.6, with longer generated runs
	@scripts/tool etcd-3.6 >/dev/null
	$(WITH_PROTOC) && TEST_STORE=etcd TEST_ETCD=etcd-3.6 TEST_ROUNDS=20 cargo test $(EVERYTHING) --test e2e -- --skip authoring $(TEST)

long-adoption: debug-plugins ## Adopt 5,000 objects and hand them back under an operator, also through a kill at each step
	$(WITH_PROTOC) && cargo test $(EVERYTHING) --test e2e -- --ignored --nocapture --test-threads 1 ::long_$(TEST)

long-oracles: ## Compare 100,000 expressions, 10,000 schemas and 10,000 sequences of applies
	TEST_ROUNDS=10 $(MAKE) test-oracles

long-faults: debug-plugins ## Check linearizability through 120 faults and 11 restores
	cd tests/clients/go && TEST_ROUNDS=10 go test -count=1 -timeout 60m -v -run Linearizable .

long-wit: debug-plugins ## Load the first WIT's component in a host whose WIT has grown
	$(WITH_PROTOC) && tests/long/grown-wit

long-authoring: debug-plugins ## Build with k8s-openapi and in two home directories, and try the tutorials and CRDs in every language
	tests/long/authoring

long-kubebuilder: debug-plugins ## Run a kubebuilder project as an operator and as a plugin, and follow its tutorial
	tests/long/kubebuilder

long-workloads: debug-plugins ## Test Kubernetes' own kinds against kube-apiserver, under its controllers, and in envtest
	$(call workloads,target/debug/wasm-apiserver)
	go test -C tests/clients/go -count=1 -timeout 60m -v -run 'TestLongWorkloads$(TEST)' .

long-install: dist ## Follow the tutorial with the binaries from `cargo install` and from the archive
	tests/long/install

fuzz: ## Fuzz our parsers for a minute. It needs nightly Rust and cargo-fuzz
	cargo +nightly fuzz run --fuzz-dir tests/fuzz --dev --sanitizer none parsers -- -max_total_time=60

bench: dist ## Compare with kube-apiserver, and measure scaling, in over an hour (or only PARTS="compare soak")
	@for dir in plugins/feature-flags tests/plugins/flags-python; do target/dist/wasm-apiserver plugin build $$dir --output target/plugins/$${dir##*/}.wasm; done
	@$(call components,target/dist/wasm-apiserver,tests/plugins/pages)
	cd tests/bench && go run . $(PARTS)

dist: ## Make a release archive in target/dist, with link-time optimisation. It needs Go
	@$(call server,--profile dist)
	@$(call components,target/dist/wasm-apiserver,$(PLUGINS))
	$(call workloads,target/dist/wasm-apiserver)
	scripts/dist

image: ## Make an OCI image in target/dist/image.tar, on Linux. It needs no Docker
	@$(call server,--profile dist)
	@scripts/image target/dist/wasm-apiserver target/dist/image.tar
