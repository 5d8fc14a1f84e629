.PHONY: bench-reads demo test-blackbox test-python test-examples lint-python

test: demo test-blackbox test-python
lint: lint-python

# These tests mostly wait, so more workers than cores still pay. Pass options as PYTEST_ARGS="-k forged".
PYTEST = bin/pytest --quiet --numprocesses 4 $(PYTEST_ARGS)

demo: build ## Watch the guard catch forgeries, on simulated AWS
	@PYTHONPATH=tests $(PYTHON) demo/demo.py

test-blackbox: build .tools/blackbox/ready ## Test the binaries from outside, against simulated AWS
	$(OFFLINE) .tools/blackbox/$(PYTEST) tests/blackbox

test-python: build .tools/python/ready ## Test the Python package, with real awswrangler and PyAthena
	$(OFFLINE) .tools/python/$(PYTEST) python/tests

# Not part of `make test`: it installs Airflow.
test-examples: build .tools/examples/ready ## Run examples/ with real Airflow, Polars, DuckDB and the AWS CLI
	$(OFFLINE) .tools/examples/$(PYTEST) tests/examples

# BIN=folder times binaries that are already built. Pass options as BENCH_ARGS="--write".
bench-reads: .tools/bench/ready ## Time verified reads beside awswrangler's, on simulated AWS (Linux)
	$(if $(BIN),,$(CARGO) build --locked --release)
	$(OFFLINE) PYTHONPATH=tests .tools/bench/bin/python -m bench.reads --bin $(or $(BIN),target/release) $(BENCH_ARGS)

lint-python: .tools/lint/ready
	.tools/lint/bin/ruff format --check .
	.tools/lint/bin/ruff check .
	.tools/lint/bin/mypy

.tools/python/ready .tools/examples/ready: python/pyproject.toml
