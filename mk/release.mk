# A release, the checks that it must pass, and the slow ones that need a tool of their own.
.PHONY: release release-cli package ci test-install lint-licences fuzz mutants

RELEASE = dist/release
DIST = dist
CLIS = $(shell uname -sm | tr 'A-Z ' 'a-z-')=target/release/manifest-guard

release: dist release-cli ## Build the CLI for this machine and the Lambda zip, and package them in dist/release
	rm -rf dist/release
	$(MAKE) package

release-cli:
	$(CARGO) build --release --locked --bin manifest-guard

package: .tools/uv/bin/uv ## Package binaries that are built already (CLIS="PLATFORM=FILE …", DIST, RELEASE)
	mk/package.sh $(RELEASE) $(DIST) $(CLIS)

ci: lint test test-core test-install test-policy test-conformance test-deploy test-examples test-dbt ## Everything that CI runs

lint: lint-licences

# The binaries land in .tools/bin. A debug build of a tool is ready much sooner.
.tools/bin/cargo-%:
	$(CARGO) install --quiet --locked --debug --root .tools cargo-$*

lint-licences: .tools/bin/cargo-deny
	$(CARGO) fetch --locked --quiet
	.tools/bin/cargo-deny --locked check licenses bans

test-install: .tools/blackbox/ready ## Install the CLI from the packaged crate and from a git URL, and run verify
	$(OFFLINE) .tools/blackbox/bin/pytest --quiet tests/install

FUZZ_SECONDS ?= 120
fuzz: .tools/bin/cargo-fuzz ## Fuzz every parser for FUZZ_SECONDS
	mkdir -p fuzz/corpus
	.tools/bin/cargo-fuzz run --sanitizer none parsers fuzz/corpus fuzz/seeds events tests/fixtures -- \
		-max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=2 -malloc_limit_mb=16

mutants: .tools/bin/cargo-mutants ## Mutate the rules and the guard's protocol, and fail if the tests miss a mutant
	.tools/bin/cargo-mutants mutants
