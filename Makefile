# This file keeps to what GNU Make 3.81 and sh know, since those are what a Mac has.
# Set PYTHON to choose the interpreter for a new environment. Otherwise a suitable one is found.
PREFIX ?= $(HOME)/.local
PY := .venv/bin/python
# Debian 12 has 3.11.2 here, which is the oldest Python that Enso is tested on.
OLDEST_PYTHON ?= /usr/bin/python3
# An upgrade of Python can take away the interpreter that a finished environment links to.
IF_BROKEN := $(shell test -x $(PY) || echo broken)

.PHONY: run install uninstall dev test test-real test-oldest test-system
.PHONY: soak bench demo release check format broken

run: .venv/run.stamp
	@$(PY) -I -m enso chat

# This installs, and upgrades too. uv builds the release, so it is told pip's index and trusts the
# system's certificates as pip does.
install: .venv/run.stamp
	@echo "Building Enso from this clone ..." >&2
	@index=$$($(PY) -m pip config list | sed -n "s/^[^=]*\.index-url='\(.*\)'/\1/p" | head -n 1); \
	UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$index}" UV_SYSTEM_CERTS=1 \
	$(PY) -I -m enso update install . --bin-dir "$(PREFIX)/bin"

# Before 0.3, `make install` made share/enso and a link to it.
uninstall: .venv/run.stamp
	@$(PY) -I -m enso update uninstall --bin-dir "$(PREFIX)/bin"
	@if [ "$$(readlink "$(PREFIX)/bin/enso")" = "$(PREFIX)/share/enso/bin/enso" ]; then \
		rm "$(PREFIX)/bin/enso"; fi
	@if [ -f "$(PREFIX)/share/enso/pyvenv.cfg" ]; then rm -r "$(PREFIX)/share/enso"; fi
	@echo "Enso is uninstalled."

dev: .venv/dev.stamp

test: dev
	$(PY) -m pytest -q -n 4

test-real: dev .cache/clis/stamp test-oldest
	tests/real/loopback-only $(PY) -m pytest -q -n 3 -m real --timeout 600
	$(PY) -m pytest -q -n 3 -m slow --timeout 1200

test-oldest: .cache/oldest/stamp
	.cache/oldest/bin/python -m pytest -q -n 4

# As root on Debian, with debootstrap, e2fsprogs and qemu-system-x86.
test-system: dev .cache/system/base.stamp
	$(PY) -m pytest -x -v --timeout 3600 tests/system/under_systemd.py

soak: dev
	$(PY) -m pytest -q -s -m soak --timeout 3600

# Set ONLY to a space-separated list of modules in tests/bench to run just those.
bench: dev
	$(PY) -m tests.bench $(ONLY)

demo: dev
	$(PY) -m tests.demo

release: dev
	$(PY) -m enso.update.release . dist

check: dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

format: dev
	.venv/bin/ruff check --fix-only --quiet
	.venv/bin/ruff format --quiet

# Installers read no stdin, which may hold the first message, and keep stdout for the reply.
.venv/run.stamp: pyproject.toml $(IF_BROKEN)
	@sh enso/install/ensure-venv .venv "$(PYTHON)"
	@echo "Building the environment in .venv ..." >&2
	@$(PY) -m pip install --quiet --editable . </dev/null >&2
	@touch $@

.venv/dev.stamp: pyproject.toml $(IF_BROKEN)
	@sh enso/install/ensure-venv .venv "$(PYTHON)"
	$(PY) -m pip install --quiet --editable ".[dev]"
	@touch $@ .venv/run.stamp

# Enso's own dependencies get their lowest declared versions, and the tests' get any that fit those.
.cache/oldest/stamp: pyproject.toml .venv/dev.stamp
	$(PY) -m uv venv --quiet --clear --python "$(OLDEST_PYTHON)" $(@D)
	$(PY) -m uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps \
		--extra web --output-file $(@D)/lowest.txt pyproject.toml
	$(PY) -m uv pip install --quiet --python $(@D) --constraint $(@D)/lowest.txt --editable ".[dev]"
	@touch $@

.cache/system/base.stamp: tests/system/build-base
	$< $(basename $@)
	@touch $@

.cache/clis/stamp: tests/real/package.json
	mkdir -p .cache/clis
	cp $< .cache/clis/
	npm install --prefix .cache/clis --no-audit --no-fund --no-package-lock
	@touch $@
