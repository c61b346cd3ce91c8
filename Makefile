# For work in a checkout, after `pip install -e '.[dev]'`. CONTRIBUTING.md explains each target.
PYTHON ?= python3
FILES = git ls-files --cached --others --exclude-standard
TIDY_FLAGS = -std=gnu11 -D_GNU_SOURCE -DCUSHIM_VERSION='"0"' -Ishim

.PHONY: proxies check test lint lint-python lint-c format snapshot

proxies:
	$(PYTHON) tools/build_proxies.py

check:
	$(PYTHON) -m pytest -q -n 2 tests/unit

test:
	$(PYTHON) -m pytest -n 4 --dist loadgroup

lint: lint-python lint-c

lint-python:
	ruff check .
	ruff format --check .
	mypy
	lint-imports

lint-c:
	$(FILES) '*.[ch]' '*.cpp' '*.cu' | xargs clang-format --dry-run --Werror
	$(FILES) 'shim/*.c' | xargs -P "$$(nproc)" -I FILE clang-tidy --quiet FILE -- $(TIDY_FLAGS)

format:
	ruff check --fix --exit-zero .
	ruff format .
	$(FILES) '*.[ch]' '*.cpp' '*.cu' | xargs clang-format -i

snapshot:
	PYTHONPATH="tests:$$PYTHONPATH" $(PYTHON) -m support.releases $(RELEASE)
