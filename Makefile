# Each target sets up what it needs. Choose the interpreter with `make PYTHON=python3.11 ...`.
PYTHON ?= python3
BIN := .venv/bin
TORCH_PYTHON := $(CURDIR)/.venv-torch/bin/python

# The launchers read PYTHON too, and in tests they must find .venv instead.
unexport PYTHON

.PHONY: install demo lint test test-slow parity benchmark

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/mindreid demo

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck -x scripts/*.sh .ci/run src/mindreid/launch/bin/python

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -rfEs

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow -rfEs

parity: .venv/.installed-dev .venv-torch/.installed
	TORCH_PYTHON="$(TORCH_PYTHON)" $(BIN)/pytest -m parity -n 2 -rfEsP

benchmark: .venv/.installed .venv-torch/.installed
	$(BIN)/python -m benchmarks --torch_python "$(TORCH_PYTHON)" $(ARGS)

.venv/bin/pip .venv-torch/bin/pip:
	@command -v "$(PYTHON)" >/dev/null || { echo "Error: mindreid needs Python 3.10 to 3.12, and '$(PYTHON)' was not found. Set PYTHON." >&2; exit 2; }
	@"$(PYTHON)" scripts/check_environment.py --python-only
	"$(PYTHON)" -m venv $(dir $(@D))

.venv/.installed: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/.installed-dev: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	@touch $@ .venv/.installed

.venv-torch/.installed: | .venv-torch/bin/pip
	"$(TORCH_PYTHON)" -m pip install --quiet torch torchvision safetensors timm transformers
	@touch $@
