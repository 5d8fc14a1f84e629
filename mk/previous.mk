.PHONY: previous

# The release that the upgrade tests start from. It is read from git.
PREVIOUS_RELEASE := 85c696f00ddc2819cf1ad0d727e778d73e9bd816
PREVIOUS := .tools/previous

previous: $(PREVIOUS)/ready ## Build the previous release's binaries in .tools/previous, for the upgrade tests

test-blackbox: $(PREVIOUS)/ready

# It shares target/ with `build`, so only the release's own code is compiled. mk/previous.py says how.
$(PREVIOUS)/ready: mk/previous.mk mk/previous.py | build
	rm -rf $(PREVIOUS)
	mkdir -p $(PREVIOUS)/source
	git cat-file -e $(PREVIOUS_RELEASE) || git fetch --quiet --unshallow
	git archive --output $(PREVIOUS)/source.tar $(PREVIOUS_RELEASE)
	tar -xmf $(PREVIOUS)/source.tar -C $(PREVIOUS)/source
	$(PYTHON) mk/previous.py $(PREVIOUS)/source
	$(CARGO) build --manifest-path $(PREVIOUS)/source/Cargo.toml --target-dir target --bins --examples
	cp target/debug/previous-manifest-guard $(PREVIOUS)/manifest-guard
	cp target/debug/previous-manifest-guard-lambda $(PREVIOUS)/manifest-guard-lambda
	touch $@
