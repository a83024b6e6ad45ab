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

  # The only job that can write. It runs none of the code under test.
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
