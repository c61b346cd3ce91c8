name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.target }} (Python ${{ matrix.python }})
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: lint, python: "3.11"}
          - {target: check, python: "3.10"}
          - {target: check, python: "3.14"}
          - {target: test, python: "3.11"}
    steps:
      - uses: actions/checkout@v5
        with:
          # The tests of compatibility build released commits.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Keep NVIDIA's headers between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/cushim/wheels
          key: headers-${{ matrix.target }}-${{ hashFiles('headers/*.json', 'tests/support/fakes/**/*.py') }}
      - name: Install the tools without which some tests are skipped
        if: matrix.target == 'test'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y --no-install-recommends zsh fish gcc-aarch64-linux-gnu libc6-dev-arm64-cross prometheus default-jre-headless
          sudo systemctl disable --now prometheus
      - run: pip install -e ".[dev${{ matrix.target == 'test' && ',test-spark' || '' }}]"
      - run: make ${{ matrix.target }}
