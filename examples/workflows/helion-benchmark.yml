# Replaces Helion's "Benchmark". See docs/migrating.md in inductor-rig.
name: Benchmark

on:
  workflow_call:
    inputs:
      runner: { required: true, type: string }
      python-version: { required: true, type: string }
      image: { required: true, type: string }
      runtime-version: { required: true, type: string }
      container-options: { required: true, type: string }
      alias: { required: true, type: string }

permissions:
  contents: read

jobs:
  # Left to themselves, shards that start at different times would build different commits.
  pin:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      triton: ${{ steps.tips.outputs.triton }}
      tritonbench: ${{ steps.tips.outputs.tritonbench }}
    steps:
      - id: tips
        run: |
          for repo in triton-lang/triton meta-pytorch/tritonbench; do
            tip=$(git ls-remote --exit-code "https://github.com/$repo.git" refs/heads/main)
            echo "${repo#*/}=${tip:0:40}" >> "$GITHUB_OUTPUT"
          done

  benchmark:
    needs: pin
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 1440
    container:
      image: ${{ inputs.image }}
      options: ${{ inputs.container-options }}
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - run: apt-get update && apt-get install -y git g++ zlib1g-dev
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - name: Build, tune, record and gate
        env:
          STACK_PYTHON: ${{ inputs.python-version }}
          DEVICE: ${{ startsWith(inputs.runtime-version, 'rocm') && 'rocm' || 'cuda' }}
          FLAVOUR: ${{ inputs.runtime-version }}
          TRITON: ${{ needs.pin.outputs.triton }}
          TRITONBENCH: ${{ needs.pin.outputs.tritonbench }}
          SHARD: ${{ matrix.shard }}
        run: |
          rig/scripts/run inductor-rig kernels --plan helion --shard "$SHARD/4" --out "$RUNNER_TEMP/run" \
            --set "python=$STACK_PYTHON" --set "device=$DEVICE" --set "torch.flavour=$FLAVOUR" \
            --set "triton.commit=$TRITON" --set "tritonbench.commit=$TRITONBENCH" \
            --set "helion.repo=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --set "helion.commit=$GITHUB_SHA"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: ${{ inputs.alias }}-${{ inputs.runtime-version }}-py${{ inputs.python-version }}-${{ matrix.shard }}
          path: ${{ runner.temp }}/run

  # The only job with credentials. It runs none of the code under test.
  publish:
    needs: benchmark
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - run: pip install './rig[s3]'
      - uses: actions/download-artifact@v7
        with:
          pattern: ${{ inputs.alias }}-${{ inputs.runtime-version }}-py${{ inputs.python-version }}-*
          path: shards
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.BENCHMARK_UPLOAD_ROLE }}
          aws-region: us-east-1
      - run: inductor-rig publish --run shards --format v3 --to s3://ossci-benchmarks --name "Helion Benchmark"
