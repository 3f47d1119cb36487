# Each target sets up what it needs. Only Python 3.11 or later and make must be there.
PYTHON ?= python3
KAFKA_PORT ?= 9092
REDIS_PORT ?= 6379
JOBS ?= 3
BIN := .venv/bin

.PHONY: help demo test quick check servers bench format dashboards lock

help:
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-11s %s\n", $$1, $$2}' Makefile

demo: .venv/has-runtime  ## Watch everything work, live (ARGS="--documents FILE" passes options)
	@$(BIN)/python -m dev.programs redis
	@$(BIN)/spanwatch demo $(ARGS)

# The tests get an empty kernel cache, as a new user does. It is filled first, so that no test waits for the
# compiler. Tests mostly wait for servers, so more of them run at once than there are cores.
test: check  ## All checks and tests, on real Kafka and Redis (ARGS="-k NAME" picks tests)
	$(BIN)/python -m dev.programs
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	export NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" && \
	$(BIN)/spanwatch compile && \
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --durations=10 $(ARGS)

quick: .venv/has-dev  ## The library's tests, with bounds checks and no servers
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses auto --dist loadfile tests/library -m "not slow" $(ARGS)

check: .venv/has-dev  ## Lint, format, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

servers: .venv/has-runtime  ## A throwaway real Kafka and Redis, at KAFKA_PORT and REDIS_PORT
	@$(BIN)/python -m dev.programs redis
	@exec $(BIN)/python -m dev.servers --kafka-port $(KAFKA_PORT) --redis-port $(REDIS_PORT)

bench: .venv/has-bench  ## The benchmarks (DATA=FOLDER adds your data sets)
	@$(BIN)/python -m dev.programs redis
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

format: .venv/has-dev  ## Format the code and sort its imports
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

dashboards: .venv/has-dev  ## Write Grafana's dashboards from dev/dashboards.py
	$(BIN)/python -m dev.dashboards

lock: .venv/has-dev  ## Pin the dependencies of pyproject.toml (ARGS=--upgrade takes the newest)
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("spanwatch needs Python 3.11 or later: try `make PYTHON=python3.11 ...`")'
	$(PYTHON) -m venv .venv

.venv/has-%: requirements.lock | $(BIN)/pip
	@echo "Installing spanwatch and its $* dependencies into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock \
		--editable ".$(if $(filter-out runtime,$*),[$*])"
	@touch $@

.PRECIOUS: $(BIN)/pip
