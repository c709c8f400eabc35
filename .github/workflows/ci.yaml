name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    container:
      # Debian, because the tests get Chromium and containerd with apt.
      image: rust:1.95-bookworm
      # The end-to-end tests make namespaces, and run pods in them.
      options: --privileged
    timeout-minutes: 60
    env:
      XDG_CACHE_HOME: /tmp/cache
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: /tmp/cache/plumbline-ci
          key: ci-${{ hashFiles('Cargo.lock') }}
          restore-keys: ci-
      - run: apt-get update -qq && apt-get install -qq --yes python3-venv
      - run: .ci/run
