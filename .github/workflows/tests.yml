# Runs the tests that .ci/run leaves out.
name: weekly tests
on:
  schedule:
    - cron: "17 3 * * 4"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make test-all ARGS="-m weekly"
