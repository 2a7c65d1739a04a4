# Copy this to .github/workflows/kernels.yaml. It needs no GPU. See docs/pull-requests.md.
name: Triton kernels

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  kernels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # The requirements must include triton-trace, and the Triton that wrote the baseline.
      - name: Install
        run: pip install -r requirements.txt
      # Any command that launches your kernels will do. They are compiled, and not run.
      - name: Compile the kernels
        id: compile
        run: triton-trace run --target cuda:90 --dir "$RUNNER_TEMP/trace" -- python launch_kernels.py
      - name: Compare with the baseline
        # Also when a kernel did not compile, so that the comment says where.
        if: ${{ !cancelled() && steps.compile.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          status=0
          triton-trace compare kernels.baseline.json "$RUNNER_TEMP/trace" --format markdown \
            --fail-on code-quality,spills,failures >"$RUNNER_TEMP/comment.md" || status=$?
          cat "$RUNNER_TEMP/comment.md" >>"$GITHUB_STEP_SUMMARY"
          if [ "$status" = 1 ]; then
            # The token of a pull request from a fork cannot comment. The run's summary has the same text.
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/comment.md" || echo "::warning::Could not comment"
          fi
          exit "$status"
