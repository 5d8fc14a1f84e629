.PHONY: test-dbt

# Not part of `make test`: it installs dbt.
test-dbt: build .tools/dbt/ready ## Verify the tables that real dbt-athena builds, on simulated AWS
	$(OFFLINE) .tools/dbt/bin/pytest --quiet tests/dbt $(PYTEST_ARGS)
