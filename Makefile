PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)
PIP = $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench

demo: $(VENV)/base.stamp
	$(VENV)/bin/speedrun train carracing --minutes 3 --out $(DEMO)
	$(VENV)/bin/speedrun watch $(DEMO) --video $(DEMO)/lap.mp4

test: $(VENV)/dev.stamp
	$(VENV)/bin/pytest

lint: $(VENV)/dev.stamp
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# BENCH picks some of the benchmarks, as in: make bench BENCH="cartpole pong"
bench: $(VENV)/bench.stamp
	$(VENV)/bin/python benchmarks/run.py $(BENCH)

$(VENV)/base.stamp: pyproject.toml constraints.txt .python-version
	@command -v swig >/dev/null || { echo "Box2D is built with SWIG: apt install swig, or brew install swig"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[box2d]"
	touch $@

$(VENV)/dev.stamp $(VENV)/bench.stamp: $(VENV)/%.stamp: $(VENV)/base.stamp
	$(PIP) --editable ".[$*]"
	touch $@
