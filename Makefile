# Every target sets up what it needs in .venv. It takes Python 3.14+, cargo and a C compiler.
PYTHON ?= python3
BIN := .venv/bin

# One interpreter for maturin and cargo alike, or each would rebuild after the other.
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python

.PHONY: demo test bench lint develop wheel sdist clean

demo: develop .venv/demo.installed
	$(BIN)/python examples/demo.py

test: develop .venv/test.installed
	cargo test --locked --workspace --exclude eckart-bindings
	$(BIN)/pytest $(ARGS)

bench: develop .venv/bench.installed
	$(BIN)/pytest benches $(ARGS)

lint: develop .venv/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict python
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml eckart._core
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --package eckart

develop: .venv/build.installed
	$(BIN)/maturin develop --release --locked

wheel: .venv/build.installed
	$(BIN)/maturin build --release --locked --out dist

sdist: .venv/build.installed
	$(BIN)/maturin sdist --out dist

clean:
	rm -rf .venv target dist python/eckart/_blas python/eckart/_core.*.so

# Dependency groups came with pip 25.1.
.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.venv/%.installed: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
