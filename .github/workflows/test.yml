name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        qgis: ["3.44", "4"]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: qgis
          create-args: qgis=${{ matrix.qgis }}
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.9
            3.11
      - run: PATH="$PATH:$MAMBA_ROOT_PREFIX/envs/qgis/bin" .ci/run

  engine:
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt --editable ".[dev]"
      - run: pytest tests/engine
      - name: Cubes under a folder whose name is not ASCII
        run: pytest tests/engine/test_systems.py tests/engine/test_cloud_fill.py --basetemp "${{ runner.temp }}/José Müller 数据"
