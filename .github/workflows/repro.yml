# Runs one triagebot job on a self-hosted Mac. Copy it into a separate, private repository: see docs/runner.md.
name: repro
run-name: ${{ inputs.job_id }}

on:
  workflow_dispatch:
    inputs:
      job_id:
        description: The job's id, by which triagebot finds this run
        type: string
        required: true
      job:
        description: The job's JSON, gzipped and then base64-encoded
        type: string
        required: true
      runner:
        description: The runner's labels, as a JSON list
        type: string
        default: '["self-hosted","macOS","ARM64"]'

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  repro:
    name: repro
    runs-on: ${{ fromJSON(inputs.runner) }}
    timeout-minutes: 360
    steps:
      # A concurrency group would cancel waiting runs, and knows nothing of two runners on one Mac.
      # So each step that uses the GPU goes through `alone`, which waits for a lock on the machine.
      - name: Prepare
        run: |
          mkdir -p "$RUNNER_TEMP/result/logs"
          cat > "$RUNNER_TEMP/alone" <<'SCRIPT'
          # Usage: alone LOG COMMAND...
          set -eu
          exec > >(tee -i "$RUNNER_TEMP/result/logs/$1") 2>&1
          shift
          lock=${TRIAGEBOT_LOCK_FILE:-/tmp/repro-runner.lock}
          touch "$lock" 2>/dev/null || true
          exec 9< "$lock"
          perl -MFcntl=:flock -e 'flock(STDIN, LOCK_EX) or die "cannot lock: $!\n"' <&9  # macOS has no flock(1)
          exec "$@"
          SCRIPT

      - name: Unpack the job
        id: unpack
        env:
          JOB: ${{ inputs.job }}
        run: printf %s "$JOB" | base64 --decode | gunzip > "$RUNNER_TEMP/job.json"

      - name: Check the machine
        id: before
        run: exec bash "$RUNNER_TEMP/alone" health-before.txt repro-runner doctor

      - name: Run the job
        id: job
        timeout-minutes: 330 # under the job's own limit, so that the logs are still uploaded
        run: exec bash "$RUNNER_TEMP/alone" runner.txt repro-runner run "$RUNNER_TEMP/job.json" --out "$RUNNER_TEMP/result"

      - name: Check the machine again
        id: after
        if: ${{ !cancelled() && steps.before.outcome == 'success' }}
        run: exec bash "$RUNNER_TEMP/alone" health-after.txt repro-runner doctor

      - name: Say what failed
        if: ${{ failure() }}
        env:
          UNPACK: ${{ steps.unpack.outcome }}
          BEFORE: ${{ steps.before.outcome }}
          JOB: ${{ steps.job.outcome }}
        run: |
          cd "$RUNNER_TEMP/result"
          if [[ $UNPACK != success ]]; then
            echo "the job input is not gzipped, base64-encoded text"
          elif [[ $BEFORE != success ]]; then
            tail -n 1 logs/health-before.txt
          elif [[ $JOB != success ]]; then
            tail -n 1 logs/runner.txt
          else
            tail -n 1 logs/health-after.txt
          fi | tee error.txt

      - name: Upload the result
        if: ${{ always() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: result
          path: ${{ runner.temp }}/result
          if-no-files-found: error
          retention-days: 14
