PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
ENGINES ?= $(HOME)/.cache/horus-engines
TORCH := $(ENGINES)/kernels

.PHONY: demo test test-engine test-kernels lint docs benchmark

demo: $(READY)
	@rm -rf build/demo && mkdir -p build/demo
	@$(BIN)/python -m fixtures.synthetic build/demo/synthetic.sqlite --format nsight --fault launch_bound --seed 1
	@echo
	@$(BIN)/horus-rules check build/demo/synthetic.sqlite

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Installs Nsight Systems, vLLM and SGLang under ~/.cache/horus-engines on first use.
test-engine: $(READY)
	$(BIN)/pytest -m engine --numprocesses 2 --dist loadgroup

# The templates' own tests run in the Python that has torch; the others start it as a worker.
test-kernels: $(READY) $(TORCH)/installed
	$(TORCH)/venv/bin/pytest --confcutdir tests/templates tests/templates
	$(BIN)/pytest -m kernels tests/agents tests/kernels tests/test_gpu_capture.py

$(TORCH)/installed:
	ENGINES=$(ENGINES) tools/cpu-engine install kernels

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/horus-rules rules lint
	$(BIN)/horus-rules rules fmt --check rules

docs: $(READY)
	$(BIN)/python -m tools.write_reference

benchmark: $(READY)
	$(BIN)/python -m benchmarks.check_speed
	$(BIN)/python -m benchmarks.explore_speed

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@
