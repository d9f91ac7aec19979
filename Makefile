# Everything is installed under .venv and target. Nothing needs root.
PYTHON ?= python3
VENV ?= .venv
PROFILE ?= dev
FIELD ?= $(VENV)/field
Z3 := $(shell grep -o 'z3-solver==[0-9.]*' pyproject.toml)
export JAX_PLATFORMS := cpu

.PHONY: all build python wheel test test-rust test-python test-releases test-install pin-counts lint lint-workflows docs bench bench-fit field-table

all: build
	target/release/gridproof check specs/kernels

build: .venv/.z3
	cargo build --release --locked -p gridproof-cli

test: test-rust test-python

test-rust: .venv/.z3
	cargo test --locked

test-python: python
	$(VENV)/bin/pytest -q -n 2

# A short set of tests, on every JAX release that gridproof supports.
test-releases: python
	.ci/on-jax all -m pytest -q -n 2 python/tests/test_releases.py python/tests/test_pipelines.py python/tests/test_recognised.py

# Rewrites the verdict counts that the shipped kernels are held to.
pin-counts: python
	.ci/on-jax lines python/tests/pin_counts.py

test-install: .venv/.tools
	.ci/install-test

# Installs the Python package from this checkout. The tests need no release build; benchmarks do.
python: .venv/.z3 $(VENV)/.tools
	VIRTUAL_ENV=$(abspath $(VENV)) $(VENV)/bin/maturin develop --quiet --locked --profile $(PROFILE)

# Builds a release wheel in dist/. On Linux it is a manylinux wheel.
wheel: .venv/.tools
	.ci/wheel dist --release

lint: .venv/.z3 $(VENV)/.tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Needs actionlint on the PATH. The example in docs/ci.md is linted too.
lint-workflows:
	actionlint
	sed -n '/^name:/,/^```/p' docs/ci.md | sed '/^```/d' | actionlint -stdin-filename docs/ci.md -

# Rewrites the generated files and snapshots that the tests compare with.
docs: .venv/.z3
	UPDATE_GENERATED=1 INSTA_UPDATE=always cargo test --locked

# Rewrites the figures in docs/benchmarks.md.
bench: build
	$(MAKE) python PROFILE=release
	$(VENV)/bin/pip install --quiet -r benches/requirements.txt
	cargo build --release --locked -p gridproof-benches
	cd benches && $(abspath $(VENV))/bin/python -m compare

# Prints what an autotuner pays for each configuration. With LIBTPU=FOLDER, the TPU compiler is timed too.
bench-fit:
	$(MAKE) python PROFILE=release
	PYTHONPATH=python/tests $(VENV)/bin/python benches/autotune.py $(if $(LIBTPU),--libtpu $(LIBTPU))

# Rewrites the table of production kernels in docs/real-kernels.md.
field-table: | $(FIELD)
	$(MAKE) python PROFILE=release
	.ci/on-jax 0.12.1 python/tests/kernel_table.py --field $(FIELD)

# tpu-inference's `__init__.py` asks a cloud metadata server about the machine, and no kernel needs it.
$(FIELD): | $(VENV)/.tools
	$(VENV)/bin/pip install --quiet --no-deps --python-version 3.12 --target $@.part -r python/tests/field-requirements.txt
	: > $@.part/tpu_inference/__init__.py
	mv $@.part $@

.venv/.z3:
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet $(Z3)
	touch $@

$(VENV)/.tools: requirements-dev.txt | .venv/.z3
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r requirements-dev.txt
	touch $@
