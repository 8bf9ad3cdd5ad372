PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready

.PHONY: demo test slow-test lint samples bench numpy-suite

demo: $(INSTALLED)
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
	$(BIN)/python benchmarks/values_cost.py
	$(BIN)/python benchmarks/travel_speed.py
	$(BIN)/python benchmarks/live_speed.py
	$(BIN)/python benchmarks/leaks.py
	$(BIN)/python benchmarks/library_calls.py

numpy-suite: $(READY)
	$(BIN)/python tests/numpy_suite/numpy_suite.py

# The pip that comes with Python 3.11 takes twice as long to choose among the files of an index.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pijit needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt --upgrade pip

# pip would compile on one core, and the libraries' own tests too. As in pip, a failure is harmless.
define install
	$(BIN)/python -m pip install -q --no-compile -c constraints.txt -e '$(1)'
	$(BIN)/python -m compileall -qq -j 0 -x /tests/ $(VENV)/lib core inspector || true
	touch $(2)
endef

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.,$@)

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.[dev],$(INSTALLED) $@)
