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
    outputs:
      outcome: ${{ steps.night.outcome }}
      verdict: ${{ steps.night.outputs.verdict }}
      headline: ${{ steps.night.outputs.headline }}
      summary: ${{ steps.summary.outputs.artifact-id }}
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
        id: night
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
      - id: summary
        uses: actions/upload-artifact@v6
        if: always() && steps.night.outputs.summary
        with:
          name: summary
          path: ${{ steps.night.outputs.summary }}
      - name: Free the disk
        if: always()
        run: rig/scripts/run inductor-rig clean --keep 3

  # Keeps one issue open while the night is not green. It runs none of the code under test.
  issue:
    needs: nightly
    # A run that was started by hand may test something else, and says nothing of the night.
    if: always() && github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      issues: write
    steps:
      - uses: actions/download-artifact@v7
        if: needs.nightly.outputs.summary
        continue-on-error: true
        with:
          artifact-ids: ${{ needs.nightly.outputs.summary }}
      - name: Open, update or close the issue
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          MARK: "<!-- inductor-rig: ${{ github.workflow }} -->"
          OUTCOME: ${{ needs.nightly.outputs.outcome }}
          VERDICT: ${{ needs.nightly.outputs.verdict }}
          HEADLINE: ${{ needs.nightly.outputs.headline }}
        run: |
          run="[run $GITHUB_RUN_NUMBER]($GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID)"
          number=$(gh issue list --label red-night --limit 100 --json number,body \
            --jq 'map(select(.body | startswith(env.MARK)))[0].number // empty')
          if [ "$OUTCOME" = success ] && [ "$VERDICT" = passed ]; then
            if [ -n "$number" ]; then gh issue close "$number" --comment "Green again in $run."; fi
            exit
          fi
          {
            printf '%s\n\n' "$MARK" "The latest night, $run, is not green."
            # Indented, the headline is code, in which GitHub finds no mention or link.
            printf '    %s\n\n' "${HEADLINE:-It ended with no verdict.}"
            if [ -f summary.md ]; then cat summary.md; fi
          } > body.md
          if [ -n "$number" ]; then
            gh issue edit "$number" --body-file body.md
          else
            gh label create red-night --color B60205 --force
            gh issue create --title "$GITHUB_WORKFLOW is red" --label red-night --body-file body.md
          fi
