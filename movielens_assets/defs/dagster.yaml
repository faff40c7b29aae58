telemetry:
  enabled: false

# The welcome dialog offers to sign the user up at an outside address.
nux:
  enabled: false

# A run's Ray takes every core, so runs queue one at a time. A pool would not hold back a backfill's runs.
run_queue:
  max_concurrent_runs: 1
  dequeue_interval_seconds: 1

# Fails a run that was killed before it started, which would hold up the queue.
run_monitoring:
  enabled: true
  start_timeout_seconds: 180
