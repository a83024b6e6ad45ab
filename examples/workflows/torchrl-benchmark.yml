# Replaces TorchRL's "Continuous Benchmark". See docs/migrating.md in inductor-rig.
name: Continuous Benchmark

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event.number || github.sha }}
  cancel-in-progress: true

jobs:
  benchmark:
    runs-on: linux.g5.4xlarge.nvidia.gpu
    timeout-minutes: 360
    container:
      image: nvidia/cuda:12.3.0-base-ubuntu22.04
      options: --gpus all
    strategy:
      fail-fast: false
      matrix:
        include:
          - { device: cpu, series: CPU Benchmark Results }
          - { device: cuda, series: GPU Benchmark Results }
    env:
      DEVICE: ${{ matrix.device }}
      SERIES: ${{ matrix.series }}
    steps:
      - run: apt-get update && apt-get install -y git g++ cmake libgl1 libglfw3 libosmesa6
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - uses: actions/checkout@v6
        with: { path: tested, persist-credentials: false }
      - uses: actions/checkout@v6
        with:
          path: pages
          ref: gh-pages
          # The history, and the slowdowns that have been accepted.
          sparse-checkout: |
            dev/bench
            expected
          persist-credentials: false
      - name: Time and gate
        run: |
          rig/scripts/run inductor-rig bench --suite tested/benchmarks --device "$DEVICE" \
            --stack nightly-cuda --set torchvision.version=nightly \
            --set tensordict.repo=https://github.com/pytorch/tensordict.git --set torchrl.path=tested \
            --set 'packages=["mujoco", "dm_control", "gym[accept-rom-license,atari]", "safetensors", "tqdm", "pandas", "matplotlib"]' \
            --set env.TORCHDYNAMO_INLINE_INBUILT_NN_MODULES=1 --set env.COMPOSITE_LP_AGGREGATE=0 \
            --set env.TD_GET_DEFAULTS_TO_NONE=1 --harness-args="--rank 0 --ignore test_collectors_benchmark.py" \
            --history pages --series "$SERIES" --alert-threshold 200% --count-skips --out "$RUNNER_TEMP/run"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: run-${{ matrix.device }}
          path: ${{ runner.temp }}/run

  # The only job that can write. It also stores a run that raised an alert.
  publish:
    needs: benchmark
    if: ${{ !cancelled() && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    strategy:
      fail-fast: false
      matrix:
        include:
          - { device: cpu, series: CPU Benchmark Results }
          - { device: cuda, series: GPU Benchmark Results }
    env:
      DEVICE: ${{ matrix.device }}
      SERIES: ${{ matrix.series }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with: { name: "run-${{ matrix.device }}", path: run }
      - run: |
          rig/scripts/run inductor-rig publish --run run --format data-js --to origin --branch gh-pages \
            --commit "$GITHUB_SHA" --name "$SERIES"
