telemetry:
  enabled: false

# The welcome dialog offers to sign the user up at an outside address.
nux:
  enabled: false

# Each run that may start Ray takes every core, so such runs queue one at a time.
concurrency:
  pools:
    default_limit: 1
    granularity: run

# Fails a run that was killed before it started, which would hold up the queue.
run_monitoring:
  enabled: true
  start_timeout_seconds: 180
