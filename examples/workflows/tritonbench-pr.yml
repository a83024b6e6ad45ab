# Replaces "Tritonbench PR Test on Triton nightly". See docs/migrating.md in inductor-rig.
name: Tritonbench PR Test on Triton nightly

on:
  pull_request:
    paths: [run.py, "tritonbench/**", ".ci/tritonbench/**"]
  push:
    branches: [main]
    paths: [run.py, "tritonbench/**", ".ci/tritonbench/**"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event.number || github.sha }}-${{ github.event_name }}
  cancel-in-progress: true

jobs:
  operators:
    # A fork has no such runner.
    if: ${{ !github.event.repository.fork }}
    runs-on: [a100-runner]
    timeout-minutes: 240
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - uses: actions/checkout@v6
        with: { path: tested, submodules: true, persist-credentials: false }
      - name: Check the install and the operators
        env:
          INDUCTOR_RIG_SUDO: sudo -n
        run: |
          rig/scripts/run inductor-rig kernels --plan tritonbench --set tritonbench.path=tested \
            --test-only --lock-clocks --out "$RUNNER_TEMP/run"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: run
          path: ${{ runner.temp }}/run
