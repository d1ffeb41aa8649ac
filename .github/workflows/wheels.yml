# Tells when a new release or nightly of torch no longer agrees with what the product knows of it.
name: Newest wheels

on:
  schedule:
    - cron: "17 14 * * *" # after the day's nightly is published
  workflow_dispatch:

permissions: {}

jobs:
  wheels:
    name: Read the macOS wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - run: scripts/test -m downloads tests/downloads/test_macos_wheels.py --numprocesses 0
        env:
          TORCH_WHEELS: stable nightly
