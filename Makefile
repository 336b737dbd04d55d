# `make demo` and `make test` each set up all that they need, starting from a bare machine.

PYTHON ?= python3
VENV ?= .venv
# `make test EXTRAS=test` leaves out PyTorch, and skips the tests that train.
EXTRAS ?= test,test-training
BIN := $(VENV)/bin
BARE := $(VENV)-bench
comma := ,
TEST_ENV := $(VENV)/.installed-$(subst $(comma),+,$(EXTRAS))
CHECKER_ENV := checker/node_modules/.package-lock.json
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo packages test coverage lint verifier checker generate constraints bench fuzz loaders environments

demo: $(VENV)/.installed
	scripts/install-system.sh report
	$(BIN)/attest demo --out attest-demo

packages: $(TEST_ENV)

# Many tests start attest afresh, which is slow where Python may not keep its bytecode.
test: $(TEST_ENV) $(CHECKER_ENV)
	scripts/install-system.sh test
	$(BIN)/python -m compileall -q attest
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# The same tests, and a failure if they miss the floor in pyproject.toml.
coverage:
	$(MAKE) test ARGS="--cov=attest $(ARGS)"

lint: $(TEST_ENV) $(CHECKER_ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix checker run --silent lint

verifier: $(TEST_ENV)
	scripts/install-system.sh report
	scripts/check-verifier.sh $(BIN)

# The page that checks a report in a browser. Only building it needs Node.
checker: $(CHECKER_ENV)
	node checker/build.js

generate: $(TEST_ENV)
	$(BIN)/python scripts/generate.py

# Keeps the pins that still fit. `ARGS=--upgrade` moves all of them.
constraints: | $(BIN)/pip
	$(BIN)/pip install --quiet "uv>=0.13"
	UV=$(BIN)/uv scripts/pin.sh $(ARGS)

# model_signing imports every cloud client that it finds, so it is timed where there is none.
bench: $(TEST_ENV) $(CHECKER_ENV)
	scripts/install-system.sh test
	$(PYTHON) -m venv $(BARE)
	$(BARE)/bin/pip install --quiet --constraint constraints.txt --editable . \
		model-signing certifi pyOpenSSL
	$(BARE)/bin/python benchmarks/speed.py $(ARGS)
	$(BIN)/python benchmarks/pull.py --model-signing $(BARE)/bin/model_signing
	$(BIN)/python benchmarks/systems.py
	$(BIN)/python benchmarks/status.py
	$(BIN)/python benchmarks/log.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/predictions.py
	$(BIN)/python benchmarks/archives.py
	$(BIN)/python benchmarks/overlap.py
	$(BIN)/python benchmarks/checker.py

fuzz: $(TEST_ENV)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python scripts/fuzz.py $(ARGS)

# Optimum needs an older Transformers than the other loaders, so each gets an environment.
loaders: $(TEST_ENV)
	scripts/install-loaders.sh $(BIN) $(VENV)-loaders \
		sentence-transformers diffusers accelerate skops pandas
	scripts/install-loaders.sh $(BIN) $(VENV)-optimum "optimum-onnx[onnxruntime]"
	LOADERS_PYTHON=$(VENV)-loaders/bin/python OPTIMUM_PYTHON=$(VENV)-optimum/bin/python \
		$(BIN)/pytest -s tests/loaders/check_decoys.py $(ARGS)

# Inspect does not fit our pins, and verifiers 0.4 does not run the environments of earlier ones.
environments: $(TEST_ENV)
	scripts/install-loaders.sh $(BIN) $(VENV)-environments \
		"inspect-ai>=0.3.299" "verifiers>=0.4" "lm-eval[ifeval]>=0.4.13"
	scripts/install-loaders.sh $(BIN) $(VENV)-rubrics "verifiers>=0.1.14,<0.4"
	ENVIRONMENTS_PYTHON=$(VENV)-environments/bin/python RUBRICS_PYTHON=$(VENV)-rubrics/bin/python \
		$(BIN)/pytest tests/environments/check_libraries.py
	PYTHONPATH=$(CURDIR) $(VENV)-environments/bin/python benchmarks/sound_graders/run.py $(ARGS)

$(CHECKER_ENV): checker/package-lock.json
	scripts/install-system.sh node
	npm --prefix checker ci --loglevel error

$(BIN)/pip:
	scripts/install-system.sh venv "$(PYTHON)"
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

# pip would compile on one core. Some packages ship files that are no valid Python.
$(TEST_ENV): pyproject.toml constraints.txt | $(BIN)/pip
	$(if $(findstring training,$(EXTRAS)),scripts/install-system.sh compiler $(BIN)/python)
	$(INSTALL) --no-compile --editable ".[$(EXTRAS)]"
	$(BIN)/python -W ignore -m compileall -qq -j 0 $(VENV)/lib || true
	touch $@
