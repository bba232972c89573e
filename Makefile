PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BLOCKSTEP := $(BIN)/blockstep
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
DEMO ?= runs/demo

JOBS ?= logical
PARALLEL_PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal
TASK ?= dungeon
AGENT ?= $(if $(and $(filter dungeon,$(TASK)),$(wildcard $(DEMO)/agent)),$(DEMO)/agent,random)
EPISODES ?= 5
RECORDINGS ?= runs/recordings
FILE ?= $(firstword $(wildcard $(RECORDINGS)/*.tgz $(DEMO)/recordings/*.tgz))

.PHONY: help install demo launch-client run replay csv mario test test-slow test-package test-interop test-ray fuzz lint bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

install: $(VENV)/installed ## Install blockstep in .venv

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[window]'
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) '.[$*]'
	@touch $@

demo: install ## Train on dungeons, evaluate on unseen ones, and write recordings, a CSV and plots
	@if [ -e "$(DEMO)" ]; then mv "$(DEMO)" "$(DEMO)-$$(date +%Y%m%d-%H%M%S)"; fi
	$(BLOCKSTEP) train dungeon --seconds 20 --out $(DEMO)/agent
	$(BLOCKSTEP) eval $(DEMO)/agent --episodes 10000
	$(BLOCKSTEP) run dungeon --agent $(DEMO)/agent --episodes 20 --record $(DEMO)/recordings
	$(BLOCKSTEP) csv $(DEMO)/recordings -o $(DEMO)/episodes.csv
	$(BLOCKSTEP) plot $(DEMO)/agent -o $(DEMO)/curves.png
	$(BLOCKSTEP) plot $(DEMO)/recordings --minimap -o $(DEMO)/minimap.png
	$(BLOCKSTEP) plot $(DEMO)/recordings --minimap -o $(DEMO)/minimap.gif
	@printf '\n'; printf '%-12s$(DEMO)/%s\n' agent agent recordings 'recordings/*.tgz' CSV episodes.csv \
		curves curves.png mini-map minimap.png animation minimap.gif

launch-client: install ## Start a client [CLIENT=malmo|minerl DIR= COUNT= PORT= ENV=1 ARGS=]
	@exec $(BLOCKSTEP) launch $(CLIENT) $(if $(DIR),--dir "$(DIR)") $(if $(COUNT),--count $(COUNT)) \
		$(if $(PORT),--port $(PORT)) $(if $(filter 1,$(ENV)),--env) $(ARGS)

run: install ## Run and record episodes [TASK= AGENT= CLIENT=URL EPISODES= RECORDINGS= ARGS=]
	$(BLOCKSTEP) run "$(TASK)" --agent "$(AGENT)" --episodes $(EPISODES) --record "$(RECORDINGS)" \
		$(addprefix --client ,$(CLIENT)) $(ARGS)

replay: install ## Replay and verify a recording [FILE= VIDEO= CLIENT=URL ARGS=]
	$(if $(FILE),,$(error There is no recording yet. Run make run first, or pass FILE=PATH.tgz))
	$(BLOCKSTEP) replay "$(FILE)" --verify $(if $(VIDEO),--video "$(VIDEO)") $(addprefix --client ,$(CLIENT)) $(ARGS)

csv: install ## Export recordings as CSV [RECORDINGS= OUT= EVERY= ARGS=]
	@$(BLOCKSTEP) csv "$(RECORDINGS)" $(if $(OUT),-o "$(OUT)") $(if $(EVERY),--every $(EVERY)) $(ARGS)

mario: .venv-mario/installed ## Install Mario under Python 3.13, for --python .venv-mario/bin/python

.venv-mario/installed:
	@if python3.13 -c 'import ensurepip' 2> /dev/null; then python3.13 -m venv --clear $(@D); \
	elif command -v micromamba > /dev/null; then \
		micromamba create --quiet --yes --prefix "$(abspath $(@D))" --override-channels --channel conda-forge python=3.13 pip; \
	else echo "Mario needs Python 3.13. Put python3.13 or micromamba on PATH." >&2; exit 1; fi
	$(@D)/bin/python -m pip install --quiet gym-super-mario-bros==9.1.0 nes-py==9.0.1 isal lxml msgpack orjson pillow pyzmq
	@touch $@

test: $(VENV)/installed-dev ## Run the tests [JOBS=0 for one process]
	$(PARALLEL_PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/installed-dev ## Run the learning runs and the scenarios with many processes
	$(PARALLEL_PYTEST) -m slow $(ARGS)

test-package: $(VENV)/installed-dev ## Install from a wheel and from git, and use each outside the checkout
	$(BIN)/pytest tests/package $(ARGS)

test-interop: $(VENV)/installed-dev mario ## Test with the official Malmo, MineRL and Mario packages
	bash tests/interop/install.sh
	$(BIN)/pytest tests/interop $(ARGS)

# Ray connects to external addresses, so it runs in a network namespace that has only loopback.
test-ray: $(VENV)/installed-dev ## Train on a local Ray cluster, including a node failure
	unshare --user --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest tests/cluster $(ARGS)

fuzz: $(VENV)/installed-dev ## Fuzz the readers and the servers [SECONDS=600 ONLY=missions ARGS=]
	PYTHONPATH=tests NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds-checked \
		$(BIN)/python -m fuzz.fuzzer $(ONLY) $(if $(SECONDS),--seconds $(SECONDS)) $(ARGS)

# mypy and import-linter find a package by its directory name, and the checkout may have another name.
lint: $(VENV)/installed-dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	mkdir -p $(VENV)/typed && ln -sfn "$(CURDIR)" $(VENV)/typed/blockstep
	cd $(VENV)/typed && ../bin/mypy --config-file blockstep/pyproject.toml blockstep
	cd $(VENV)/typed && ../bin/lint-imports --no-cache --config blockstep/pyproject.toml

bench: $(VENV)/installed-dev $(VENV)/installed-bench ## Benchmark blockstep and comparable libraries [ONLY=grid]
	@set -e; for name in $(or $(ONLY),$(filter-out harness commands soak,$(basename $(notdir $(wildcard benchmarks/*.py))))); do \
		echo "== $$name"; $(BIN)/python benchmarks/$$name.py; done
