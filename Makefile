# Every target installs what it needs into .venv/, and passes ARGS on to its command:
#   make table1 ARGS='dataset=array dataset.path=images.npz'
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PAPER := table1 table2 table3 noiseless universal
STUDIES := methods sampling bases design

.PHONY: demo test lint tables figures bench faults spectral video set11 $(PAPER) $(STUDIES)
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(BIN)/dcnet-sweep experiment=demo $(ARGS)
	$(BIN)/dcnet-export what=readings out=outputs/scan

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Three experiments cannot share one out=DIR, so each gets a folder inside it.
tables: $(VENV)/.installed
	$(foreach table,table1 table2 table3,$(BIN)/dcnet-sweep experiment=$(table) dataset=stl10 \
		$(patsubst out=%,out=%/$(table),$(ARGS)) &&) true

# These have data sets of their own. set11 needs ARGS=dataset.path=FOLDER.
spectral video set11: $(VENV)/.installed
	$(BIN)/dcnet-sweep experiment=$@ $(ARGS)

$(PAPER) $(STUDIES): $(VENV)/.installed
	$(BIN)/dcnet-sweep experiment=$@ dataset=stl10 $(ARGS)

# `make bench` times things, so experiment=bench goes by this name.
faults: $(VENV)/.installed
	$(BIN)/dcnet-sweep experiment=bench dataset=stl10 $(ARGS)

figures: $(VENV)/.installed
	$(BIN)/python scripts/figures.py dataset=stl10 $(ARGS)

bench: $(VENV)/.installed-bench
	$(BIN)/python scripts/bench $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.installed
