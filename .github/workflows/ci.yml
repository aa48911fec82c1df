name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0
        with:
          node-version: 26
      - run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          PATH="$PATH:$(go env GOPATH)/bin" bash .ci/run

  # Installing needs no compiler here, and the commands and the Action work.
  elsewhere:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - run: |
          python -m pip install --only-binary :all: . hypothesis pytest
      - run: python -X utf8 -m pytest tests/cubin tests/images tests/names tests/test_docs.py
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          paths: testdata/attention/head-dim/libattention.so
          baseline: testdata/attention/base/libattention.so
          comment: never
          retention-days: 1
