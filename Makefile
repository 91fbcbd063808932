# Needs only Python 3.11 or newer, git and make.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock

# Without cached bytecode, every one of the many processes in the tests compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-online test-toolchains lint lock docs site

# Assay repairs a scratch copy of examples/shop with a real local model. The first run downloads the model.
demo: $(VENV)/.local
	@echo "The first run downloads a model of about 3 GB (3.4 GB if the hub refuses the default). Later runs reuse it."
	@scratch="$$(mktemp -d)/shop" && cp -R examples/shop "$$scratch" && echo "Working on a copy in $$scratch" && \
	PATH="$(CURDIR)/$(BIN):$$PATH" assay -C "$$scratch" run "Make the failing test pass." \
		--model local --check "python -m unittest"

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto

# The tests that download a small model or install packages.
test-online: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist loadfile -m 'real_model or install'

# The tests that drive slow compilers and build tools.
test-toolchains: $(VENV)/.dev
	$(BIN)/pytest -q -n auto -m 'slow_toolchain and not install'

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python scripts/reference.py > docs/reference/commands.md

# The manual as a web site, in site/. To read it: .venv/bin/mkdocs serve
site: $(VENV)/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

$(VENV)/.local: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[local]'
	@touch $@

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[local,grammars,mcp,acp,ray,keyring,socks,bedrock,vertex,azure,otel]' --group dev
	@touch $@
