name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Together these are `make test-all`. The runner has Docker, which builds the image, and Chromium.
  kind:
    name: ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        targets:
        - test
        - e2e-rest
        - test-packaging test-install
        - test-chaos test-upgrade
        - test-kubernetes-1.30
        - test-python-3.13
    steps:
    - uses: actions/checkout@v4
      with:
        # The upgrade test builds the first release from the history.
        fetch-depth: 0
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - uses: mamba-org/setup-micromamba@v2
    # Prometheus comes from apt, and a runner's package lists can name versions that are gone.
    - run: sudo apt-get update
    - run: sudo apt-get install -y busybox-static
    - run: make ${{ matrix.targets }} CLUSTER=kind

  # The native launcher under cgroup v2, on both architectures.
  demo:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - uses: mamba-org/setup-micromamba@v2
    - run: sudo env "PATH=$PATH" make demo cluster-down CLUSTER=native
