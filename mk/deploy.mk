.PHONY: dist test-deploy lint-template

# The binary must suit the stack's Architecture, so it is built for what samconfig.toml or else the template says.
STACK_ARCH := $(or $(shell grep -soE 'Architecture=[\\"]*(arm64|x86_64)' samconfig.toml | grep -oE -m1 'arm64|x86_64'), \
	$(shell sed -n '/^  Architecture:/,/Default:/s/ *Default: //p' template.yaml))
ARCH = $(STACK_ARCH)

dist: .tools/cargo-lambda/ready ## Build the Lambda zip and its checksum in dist/ (ARCH=x86_64 or arm64)
	$(if $(filter x86_64 arm64,$(ARCH)),,$(error ARCH must be x86_64 or arm64, not '$(ARCH)'))
	$(and $(wildcard samconfig.toml),$(filter-out $(ARCH),$(STACK_ARCH)), \
		$(error samconfig.toml deploys for $(STACK_ARCH): set Architecture=$(ARCH) in its parameter_overrides first))
	PATH="$(CURDIR)/.tools/cargo-lambda/bin:$$PATH" $(CARGO) lambda build --release --locked --$(subst _,-,$(ARCH)) \
		--no-default-features --features lambda --bin manifest-guard-lambda --output-format zip --lambda-dir target/lambda
	mkdir -p dist
	cp target/lambda/manifest-guard-lambda/bootstrap.zip dist/manifest-guard-lambda.zip
	echo $(ARCH) > dist/architecture
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) manifest-guard-lambda.zip > SHA256SUMS

.tools/terraform/ready: mk/requirements/terraform.txt
	rm -rf $(@D)
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(CURDIR)/$(@D) --file $<
	touch $@

DEPLOY_TOOLS := $(foreach tool,previous sam terraform deploy,.tools/$(tool)/ready)
test-deploy: build $(DEPLOY_TOOLS) ## Deploy the template on ministack, with IAM enforced, and test it
	$(OFFLINE) .tools/deploy/bin/python -m pytest tests/deploy $(PYTEST_ARGS)

lint: lint-template

lint-template: .tools/sam/ready .tools/checkov/ready .tools/terraform/ready
	CHECKPOINT_DISABLE=1 .tools/terraform/bin/terraform fmt -check -diff terraform tests/deploy/terraform
	$(OFFLINE) .tools/sam/bin/sam validate --lint --template template.yaml
	$(OFFLINE) .tools/sam/bin/cfn-lint --template template.yaml
	$(OFFLINE) .tools/checkov/bin/checkov --config-file mk/checkov.yaml --skip-download --quiet --compact \
		--framework cloudformation --file template.yaml
