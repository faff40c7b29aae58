telemetry:
  enabled: false

# A build's Ray takes every core, so runs queue one at a time.
run_queue:
  max_concurrent_runs: 1
  dequeue_interval_seconds: 1
