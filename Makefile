# Every target sets up what it needs, into .venv, from requirements.lock.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
NATIVE := $(shell find worker_image -name '*.[ch]')

.PHONY: install demo test kind-demo lint generate lock

install: $(READY)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

$(READY): $(BIN)/uv requirements.lock pyproject.toml hatch_build.py $(NATIVE)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps \
		--reinstall --editable .
	touch $@
