.PHONY: bench

# BIN=folder times binaries that are already built. Pass options as BENCH_ARGS="select --write".
bench: .tools/bench/ready ## Time the release binaries beside their floors, on simulated AWS (Linux)
	$(if $(BIN),,$(CARGO) build --locked --release)
	$(OFFLINE) PYTHONPATH=tests .tools/bench/bin/python -m bench --bin $(or $(BIN),target/release) $(BENCH_ARGS)
	$(if $(BENCH_ARGS),,$(MAKE) bench-reads)

.tools/bench/ready: python/pyproject.toml
