# A nightly whose history is published as a site. See docs/history.md in inductor-rig.
name: Nightly and dashboard

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

jobs:
  nightly:
    runs-on: [self-hosted, a100-runner]
    timeout-minutes: 720
    env:
      # A folder on the runner that outlives the job.
      NIGHTS: ${{ vars.RIG_NIGHTS }}
    outputs:
      site: ${{ steps.upload.outcome }}
      outcome: ${{ steps.night.outcome }}
      verdict: ${{ steps.night.outputs.verdict }}
      headline: ${{ steps.night.outputs.headline }}
      summary: ${{ steps.summary.outputs.artifact-id }}
    steps:
      # Your repository, for the failures and timings that you have accepted in reports/expected.
      # A night stays red until you commit an acceptance there, or make one in $NIGHTS/expected.
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - name: Check, time and gate
        id: night
        run: |
          rig/scripts/run inductor-rig nightly --stack nightly-cuda --history "$NIGHTS" \
            --out "$NIGHTS/night-$GITHUB_RUN_NUMBER-$GITHUB_RUN_ATTEMPT"
      # A red night is the one that people will come to look at.
      - name: Build the site
        if: always()
        run: rig/scripts/run inductor-rig dashboard --history "$NIGHTS" --to "$RUNNER_TEMP/site" --title "Inductor nightly"
      - id: upload
        uses: actions/upload-pages-artifact@v5
        if: always()
        with:
          path: ${{ runner.temp }}/site
      - id: summary
        uses: actions/upload-artifact@v6
        if: always() && steps.night.outputs.summary
        with:
          name: summary
          path: ${{ steps.night.outputs.summary }}
      # Older nights lose their logs, and stay in the history.
      - name: Free the disk
        if: always()
        run: |
          rig/scripts/run inductor-rig clean --keep 3
          rig/scripts/run inductor-rig clean --runs "$NIGHTS" --keep 30

  # The only job that can write to the site. It runs none of the code under test.
  deploy:
    needs: nightly
    if: ${{ !cancelled() && needs.nightly.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5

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
