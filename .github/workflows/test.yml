name: test
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # A new release of a dependency can break us with no commit of ours.
    - cron: "17 4 * * 1"
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  checks:
    name: every check, with the outside runtimes
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # With this variable set, no test skips for want of a runtime, and a missing file fails.
      - name: Download the runtimes
        working-directory: ${{ runner.temp }}
        run: |
          get() {
            curl --fail --silent --show-error --retry 3 --remote-name "https://raw.githubusercontent.com/$2"
            echo "$1  $(basename "$2")" | sha256sum --check
          }
          subtensor=opentensor/subtensor/f59e608b2128586215ea396156a1d04b14724888
          zombienet=paritytech/zombienet-sdk/dd9a92114813fa9968737ddc288c5fc3ed2c5113/crates/orchestrator/testing
          get c321edb119707219b5f3fe602ad2f3180cd9e4492dbceee16e46b54a1facba2d "$subtensor/aura-dev.json"
          get f2c0df79ef9c12ebaf16371778871171749276c9f8ba26c66821aae45f38df62 "$zombienet/kusama_runtime-v2000002.compact.compressed.wasm"
          get 17c525d98b75bb6176e2d770c2e0b81278f1948005204facbf540e3fb2619a01 "$zombienet/asset-hub-kusama_runtime-v2000002.compact.compressed.wasm"
          echo "CHAINJIG_TEST_RUNTIMES=$PWD" >> "$GITHUB_ENV"
      - run: make test PYTHON=python
      - run: make docs PYTHON=python

  tests:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.versions }} dependencies
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", versions: lowest }
          - { os: ubuntu-latest, python: "3.11", versions: pinned }
          - { os: ubuntu-latest, python: "3.13", versions: pinned }
          - { os: ubuntu-latest, python: "3.14", versions: newest }
          - { os: macos-latest, python: "3.13", versions: pinned }
          # bittensor has no build for Windows, and most of the Substrate tests need its data.
          - os: windows-latest
            python: "3.13"
            versions: pinned
            tests: tests/cli tests/conformance tests/core tests/genlayer tests/ton tests/wasm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - if: matrix.versions == 'pinned'
        run: pip install --constraint constraints.txt --editable '.[dev]'
      - if: matrix.versions == 'newest'
        run: pip install --editable '.[dev]'
      # The outside clients that the tests drive raise some of these again, as far as they must.
      - if: matrix.versions == 'lowest'
        run: |
          pip install uv
          uv pip install --system --resolution lowest-direct --editable '.[studio]'
          uv pip install --system --editable '.[dev]'
          # Old libraries use names that their own newer dependencies deprecate.
          echo "PYTEST_ADDOPTS=-W ignore::DeprecationWarning" >> "$GITHUB_ENV"
      - run: pytest --numprocesses auto --maxprocesses 4 --dist worksteal ${{ matrix.tests }}
