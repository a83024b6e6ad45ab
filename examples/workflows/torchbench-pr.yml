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

  # This job and the next have the credentials, and run none of the pull request's code.
  report:
    needs: compare
    if: ${{ !cancelled() && needs.compare.outputs.artifact }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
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

  # Keeps one comment. A push that gives no verdict must not leave the one before it standing.
  comment:
    needs: compare
    if: always() && needs.compare.result != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        if: needs.compare.outputs.artifact
        continue-on-error: true
        with:
          artifact-ids: ${{ needs.compare.outputs.artifact }}
          path: run
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          MARK: "<!-- inductor-rig: ${{ github.workflow }} -->"
          NUMBER: ${{ github.event.number }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          run="[run $GITHUB_RUN_NUMBER]($GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID)"
          {
            printf '%s\n\n' "$MARK" "For $HEAD, from $run:"
            if [ -f run/comment.md ]; then cat run/comment.md; else echo "It ended with no verdict."; fi
          } > body.md
          # `gh pr comment --edit-last` would overwrite another workflow's comment, since all have one author.
          ids=$(gh api "repos/$GH_REPO/issues/$NUMBER/comments" --paginate \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id')
          if read -r id <<< "$ids" && [ -n "$id" ]; then
            gh api "repos/$GH_REPO/issues/comments/$id" --method PATCH --field body=@body.md --silent
          else
            gh pr comment "$NUMBER" --body-file body.md
          fi
