PYTHON ?= python3
BIND ?= 127.0.0.1:8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test check messages bench soak

run: .venv/server
	$(BIN)/nexusweb serve --bind $(BIND)

# ARGS goes to pytest. With DATABASE_URL set, the tests run on that PostgreSQL server.
test: .venv/dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	data=$$(mktemp -d) && trap 'rm -r "$$data"' EXIT && export NEXUS_DATA_DIR="$$data" && \
	unset DATABASE_URL && $(BIN)/mypy && $(BIN)/nexusweb makemigrations --check --dry-run

# Needs gettext. The next run or test compiles what has been translated.
messages: .venv/dev
	$(BIN)/python -m nexusweb.locale.update

bench: .venv/dev
	$(BIN)/python -m benchmarks.server $(ARGS)

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
	"Nexus needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/server: pyproject.toml constraints.txt $(wildcard nexusweb/locale/*/*/*.po) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt $(wildcard nexusweb/locale/*/*/*.po) | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	@touch $@ .venv/server
