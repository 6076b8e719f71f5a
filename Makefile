PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast test-agents lint

demo: .venv/installed
	$(BIN)/heartbeatd run -c config.toml.example

test: .venv/installed
	$(BIN)/pytest -q -n auto

# Its files are in memory where that is possible, so that no test waits for a disk.
test-fast: .venv/installed
	TMPDIR=$(or $(wildcard /dev/shm),/tmp) $(BIN)/pytest -q -n auto --dist worksteal -m 'not slow and not opt_in'

test-agents: .venv/installed
	unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
		sh -c 'ip link set lo up && $(BIN)/pytest -q -m opt_in tests/agents'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

.venv/installed: pyproject.toml
	@echo "Installing into .venv, which takes about a minute."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
