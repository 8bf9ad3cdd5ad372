PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test slow-test lint samples bench numpy-suite

demo: $(READY)
	mkdir -p build
	$(BIN)/pijit-inspect trace examples/attention.py -o build/demo.pijit

# Many tests start a process, and each would compile pijit's source anew if Python may not cache it.
test: $(READY)
	$(BIN)/python -m compileall -q core inspector
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m 'not slow'

slow-test: $(READY)
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

samples: $(READY)
	$(BIN)/python examples/make_sample_traces.py

bench: $(READY)
	$(BIN)/python benchmarks/native_speed.py
	$(BIN)/python benchmarks/capture_speed.py
	$(BIN)/python benchmarks/simulator_speed.py
	$(BIN)/python benchmarks/inspector_speed.py
	$(BIN)/python benchmarks/inspector_scale.py
	$(BIN)/python benchmarks/reader_speed.py
	$(BIN)/python benchmarks/recording_cost.py
	$(BIN)/python benchmarks/leaks.py
	$(BIN)/python benchmarks/library_calls.py

numpy-suite: $(READY)
	$(BIN)/python tests/numpy_suite/numpy_suite.py

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pijit needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
