# Replaces PyTorch's "TorchBench CI". See docs/migrating.md in inductor-rig.
name: TorchBench CI

on:
  pull_request:
    types: [opened, synchronize, reopened, edited]

permissions:
  contents: read

jobs:
  compare:
    # The runner outlives the job, so it builds no code from a fork.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository &&
      (contains(github.event.pull_request.body, 'RUN_TORCHBENCH:') ||
      contains(github.event.pull_request.body, 'RUN_INDUCTOR:'))
    runs-on: [self-hosted, bm-runner]
    timeout-minutes: 720
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.number }}
      cancel-in-progress: true
    outputs:
      artifact: ${{ steps.keep.outputs.artifact-id }}
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.RIG_REPOSITORY }}
          ref: ${{ vars.RIG_REF }}
          path: rig
          persist-credentials: false
      - name: Compare with the merge base
        # The body is read from the event's file, and never meets a shell.
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          HEAD: ${{ github.event.pull_request.head.sha }}
          INDUCTOR_RIG_SUDO: sudo -n
        run: |
          rig/scripts/run inductor-rig pr --component torch --base-ref "$BASE" --head-ref "$HEAD" \
            --stack nightly-cuda --set "torch.repo=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --set triton.commit=pinned --set torchvision.commit=pinned --set torchaudio.commit=pinned \
            --lock-clocks --out "$RUNNER_TEMP/run"
      - id: keep
        uses: actions/upload-artifact@v6
        if: always()
        with:
          name: TorchBench result
          path: ${{ runner.temp }}/run

  # The only job with credentials. It runs none of the pull request's code.
  report:
    needs: compare
    if: ${{ !cancelled() && needs.compare.outputs.artifact }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
    env:
      NUMBER: ${{ github.event.number }}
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
        with: { name: TorchBench result, path: run }
      - run: inductor-rig publish --run run --format archive --to "s3://ossci-metrics/torchbench-pr-test/pr$NUMBER"
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_OSSCI_METRICS_V2_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_OSSCI_METRICS_V2_SECRET_ACCESS_KEY }}
      - run: gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file run/comment.md
        if: ${{ !cancelled() && hashFiles('run/comment.md') }}
        env:
          GH_TOKEN: ${{ github.token }}
