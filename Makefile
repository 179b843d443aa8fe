PYTHON ?= python3
BIND ?= 127.0.0.1:8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NPM_AGENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 \
	opencode-ai@1.19.5
# The core cases need none of these. Later versions of pi and Qwen Code need Node.js 22.
MORE_NPM_AGENTS := @github/copilot@1.0.102 @mariozechner/pi-coding-agent@0.73.1 \
	@qwen-code/qwen-code@0.15.10
NPM_INSTALL := npm install --prefix .agents --no-package-lock --no-audit --no-fund --ignore-scripts
PIP_aider := aider-chat==0.86.2
PIP_mini := mini-swe-agent==2.4.6
PIP_sdk := claude-agent-sdk==0.2.205
PIP_senders := anthropic==2.25.0 langchain-openai==1.8.11 langgraph==1.3.6 openai==3.76.1 \
	openai-agents==0.30.0 'pydantic-ai-slim[openai]==2.84.0' opentelemetry-sdk==1.46.1 \
	openinference-instrumentation-langchain==0.1.90 openinference-instrumentation-openai==0.1.81 \
	openinference-instrumentation-openai-agents==2.6.0 opentelemetry-instrumentation-httpx==0.67b1 \
	opentelemetry-exporter-otlp-proto-http==1.46.1 opentelemetry-instrumentation-anthropic==0.62.4
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-agents test-agents-core check action messages bench soak

run: .venv/server
	$(BIN)/nexusweb serve --bind $(BIND)

# ARGS goes to pytest. With DATABASE_URL set, the tests run on that PostgreSQL server.
# Many tests wait for a process, so four workers suit even two cores.
test: .venv/dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# Real agents against a scripted provider. They need Linux, bubblewrap and Node.js 20 or later.
test-agents: .venv/dev .agents/more-npm $(patsubst %,.agents/%/installed,aider mini sdk senders)
	$(BIN)/pytest --numprocesses 2 -m agents tests/real_agents $(ARGS)

test-agents-core: .venv/dev .agents/npm
	$(BIN)/pytest --numprocesses 2 -m core tests/real_agents $(ARGS)

.agents/npm: Makefile
	$(NPM_INSTALL) $(NPM_AGENTS)
	cd .agents/node_modules && node @anthropic-ai/claude-code/install.cjs && node opencode-ai/postinstall.mjs
	@touch $@

.agents/more-npm: .agents/npm
	$(NPM_INSTALL) $(MORE_NPM_AGENTS)
	@touch $@

.agents/%/installed: Makefile
	$(PYTHON) -m venv .agents/$*
	.agents/$*/bin/pip install --quiet $(PIP_$*)
	@touch $@

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python .ci/action_inputs.py --check
	data=$$(mktemp -d) && trap 'rm -r "$$data"' EXIT && export NEXUS_DATA_DIR="$$data" && \
	unset DATABASE_URL && $(BIN)/mypy && $(BIN)/nexusweb makemigrations --check --dry-run

action: .venv/dev
	$(BIN)/python .ci/action_inputs.py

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
