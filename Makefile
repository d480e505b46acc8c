# Each target sets up what it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
WITH_QGIS := $(BIN)/python -m scripts.with_qgis

.PHONY: engine test lint generate demo package benchmark constraints clean

engine: .venv/engine.done

.venv/engine.done: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev.done: .venv/engine.done
	$(INSTALL) --editable '.[dev]'
	touch $@

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/bandit --quiet --recursive kgvsf_qgis
	find kgvsf_qgis -name "*.py" | xargs $(BIN)/detect-secrets-hook metadata.txt

test: lint
	$(WITH_QGIS) $(BIN)/pytest --numprocesses 2 --dist loadfile

generate: engine
	$(BIN)/python -m scripts.generate

package: engine
	$(BIN)/python -m scripts.package dist

demo: package
	$(WITH_QGIS) $(BIN)/python -m scripts.demo build/demo

# BENCHMARK narrows it, as in: make benchmark BENCHMARK="--tasks fetch --km2 25 --through cli"
benchmark: package .venv/dev.done
	$(INSTALL) --editable '.[benchmark]'
	$(WITH_QGIS) $(BIN)/python -m benchmarks.speed $(BENCHMARK)
	$(BIN)/python -m benchmarks.inference

# Pins what .venv holds, so it must not set that up again first.
constraints:
	$(BIN)/pip install --quiet uv
	$(BIN)/python -m scripts.constraints

clean:
	rm -rf build dist
