# Each target sets up what it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
WITH_QGIS := $(BIN)/python -m scripts.with_qgis

.PHONY: engine test lint demo package benchmark clean

engine: .venv/engine.done

.venv/engine.done: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

.venv/dev.done: .venv/engine.done
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/bandit --quiet --recursive kgvsf_qgis
	find kgvsf_qgis -name "*.py" | xargs $(BIN)/detect-secrets-hook metadata.txt

test: lint
	$(WITH_QGIS) $(BIN)/pytest --numprocesses 2 --dist loadfile

package: engine
	$(BIN)/python -m scripts.package dist

demo: package
	$(WITH_QGIS) $(BIN)/python -m scripts.demo build/demo

# BENCHMARK narrows it, as in: make benchmark BENCHMARK="--tasks fetch --km2 25 --through cli"
benchmark: package .venv/dev.done
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(WITH_QGIS) $(BIN)/python -m benchmarks.speed $(BENCHMARK)
	$(BIN)/python -m benchmarks.inference

clean:
	rm -rf build dist
