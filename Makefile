# Every target sets up what it needs, into .venv, from requirements.lock.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
FIGURES := build/figures
NATIVE := $(shell find worker_image -name '*.[ch]')
# One more than the cores, since many tests wait for a server or a timer.
PROCESSES ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

.PHONY: install demo kind-demo test test-local test-kind soak figures hdfs-locality lint generate lock

install: $(READY)

demo: $(READY)
	$(BIN)/mapreduce run examples/wordcount/job.yaml
	@echo "The commonest words:"
	@$(BIN)/mapreduce cat --local examples/wordcount/job.yaml | sort -k2,2nr | head -5

# With your own Python, since pipelines need workers that have it.
IMAGE_PYTHON ?= $(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")')
kind-demo: $(READY)
	IMAGE_PYTHON=$(IMAGE_PYTHON) $(BIN)/python -m tests.support.kind demo

# One after the other: a cluster needs the cores.
test: test-local
	$(MAKE) --no-print-directory test-kind

# Tests start thousands of processes, and some shells forbid each of them to keep its bytecode.
test-local: $(READY)
	$(BIN)/python -m compileall -q operator worker_image
	$(BIN)/pytest -q -m "not kind and not soak" --numprocesses $(PROCESSES) --maxprocesses 8 --dist loadgroup

test-kind: $(READY)
	$(BIN)/pytest -q -m "kind and not soak"

soak: $(READY)
	$(BIN)/pytest -m soak

# Every figure in docs/performance.md. The cluster comes last, because it takes processor time.
figures: $(READY)
	rm -rf $(FIGURES)
	$(BIN)/python -m benchmarks --suites documents rows workloads floor pipeline --budget 12 \
		--results $(FIGURES)/results.json
	cp $(FIGURES)/results.svg docs/performance.svg
	$(BIN)/python -m benchmarks.shuffle
	$(BIN)/python -m benchmarks.s3
	$(BIN)/python -m benchmarks.costly --rounds 1 --rows map reduce limit
	$(BIN)/python -m benchmarks.costly --rounds 2 --rows calls embed
	$(BIN)/python -m benchmarks.duplicates --rows datatrove same-settings default-bands
	$(BIN)/python -m benchmarks.duplicates --rounds 1 --rows same-settings ten-times one-cluster
	$(BIN)/python -m benchmarks.cache
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m tests.support.kind up
	$(BIN)/python -m benchmarks.spark_on_kind --rounds 1
	$(BIN)/python -m benchmarks.spot

hdfs-locality: $(READY)
	$(BIN)/pytest tests/kind/test_hdfs.py

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy tests/pipeline/typed_chain.py
	$(BIN)/lint-imports
	$(BIN)/python -m mapreduce_operator.api.generate --check
	@if command -v helm >/dev/null; then helm lint --strict helm/mapreduce-operator; \
	else echo "The chart was not checked: that needs helm."; fi

generate: $(READY)
	$(BIN)/python -m mapreduce_operator.api.generate

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

$(READY): $(BIN)/uv requirements.lock pyproject.toml hatch_build.py $(NATIVE)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --reinstall --editable .
	touch $@
