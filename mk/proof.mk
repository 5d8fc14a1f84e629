.PHONY: test-core soak test-conformance

CORE := --locked --no-default-features --target-dir target/core
HISTORIES ?= 1000000
SEED ?= 0

test-core: ## Test the rules and the two flows alone: this builds no SDK
	$(CARGO) test $(CORE)

soak: ## Simulate a million histories (or HISTORIES=n, from SEED=n)
	HISTORIES=$(HISTORIES) SEED=$(SEED) $(CARGO) test $(CORE) --release --lib simulation -- --nocapture

# $(call conform,SERVER,CASES) leaves out the cases in which that server is not as AWS documents S3.
conform = $(OFFLINE) .tools/conformance/bin/python tests/conformance/serve.py $(1) \
	$(CARGO) test --locked --lib conformance::sdk -- --ignored $(addprefix --skip=,$(2))

test-conformance: build .tools/conformance/ready ## Run the store's cases through the SDK, on three S3 servers
	$(call conform,standin,)
	$(call conform,moto,copies_only_to_a_free_key copies_only_the_etag_given encodes_the_keys lists_versions_in_pages)
	$(call conform,ministack,copies_only_to_a_free_key lists_what_it_reads encodes_the_keys)
