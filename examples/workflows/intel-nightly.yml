# Replaces Intel's "Inductor E2E Nightly Tests". See docs/migrating.md in inductor-rig.
name: Inductor E2E Nightly Tests

on:
  schedule:
    - cron: "0 14 * * *"
  workflow_dispatch:
    # An empty input, as on the schedule, leaves the value in envs/xpu-2023.toml.
    inputs:
      torchrepo: { description: torch's repository }
      torchbranch: { description: torch's branch or tag }
      torchcommit: { description: "torch's commit, which wins over the branch" }
      ipexrepo: { description: IPEX's repository }
      ipexbranch: { description: IPEX's branch or tag }
      ipexcommit: { description: "IPEX's commit, which wins over the branch" }
      oneapi: { description: The oneAPI toolkit's version }

permissions:
  contents: read

jobs:
  nightly:
    runs-on: [self-hosted, PVC_E2E]
    timeout-minutes: 1380
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - name: Build, check, time and gate
        env:
          TORCH_REPO: ${{ inputs.torchrepo }}
          TORCH_REF: ${{ inputs.torchcommit || inputs.torchbranch }}
          IPEX_REPO: ${{ inputs.ipexrepo }}
          IPEX_REF: ${{ inputs.ipexcommit || inputs.ipexbranch }}
          ONEAPI: ${{ inputs.oneapi }}
        run: |
          rig/scripts/run inductor-rig nightly --plan xpu-2023 --gpus 0-3 --out "$RUNNER_TEMP/run" \
            ${TORCH_REPO:+--set "torch.repo=$TORCH_REPO"} ${TORCH_REF:+--set "torch.commit=$TORCH_REF"} \
            ${IPEX_REPO:+--set "ipex.repo=$IPEX_REPO"} ${IPEX_REF:+--set "ipex.commit=$IPEX_REF"} \
            ${ONEAPI:+--set "oneapi.version=$ONEAPI"}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: Triton-Inductor-E2E-Nightly-Data
          path: ${{ runner.temp }}/run/inductor_log
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: run
          path: ${{ runner.temp }}/run
