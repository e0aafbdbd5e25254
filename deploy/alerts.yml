# Example Prometheus rules. Every API process reports every model, so they take the worst over the processes.
groups:
  - name: liveforest
    rules:
      - alert: LiveforestDown
        expr: up{job="liveforest"} == 0 or absent(up{job="liveforest"}) # Give your own scrape job's name.
        for: 2m
        labels: { severity: page }
        annotations: { summary: "An API process does not answer, so no other rule here can fire for it." }
      - alert: LiveforestStoreDown
        expr: min(liveforest_store_up) == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The store does not answer. Predictions go on, but pushes get 503." }
      - alert: LiveforestStoreNearlyFull
        expr: max by (model) (liveforest_store_nearly_full) == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Pushes to {{ $labels.model }} get 429. Give the store more room." }
      - alert: LiveforestWorkerMissing
        expr: max by (role) (liveforest_workers) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "No {{ $labels.role }} is running." }
      - alert: LiveforestModelFailing
        expr: max by (model) (liveforest_failing) == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.model }} is not learning. Its status has the error." }
      - alert: LiveforestLagging
        expr: max by (model) (liveforest_lag) > 1000
        for: 10m
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} has been over 1,000 samples behind for ten minutes." }
      - alert: LiveforestNotSaving
        expr: max by (model) (min_over_time(liveforest_unsaved_blocks[30m])) > 0 and max by (model) (resets(liveforest_unsaved_blocks[30m])) == 0
        for: 30m
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} gets no checkpoints, so its stream only grows." }
      - alert: LiveforestDeadLetters
        expr: max by (model) (increase(liveforest_dead_letters_total[15m])) > 0
        for: 1m
        labels: { severity: warn }
        annotations: { summary: "Run: liveforest dead-letters list {{ $labels.model }}" }
      - alert: LiveforestEntriesTrimmed
        expr: max by (model) (increase(liveforest_trimmed_total[15m])) > 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "A producer trims the stream of {{ $labels.model }}, and samples are lost." }
      - alert: LiveforestAccuracyDropped
        expr: max by (model) (avg_over_time(liveforest_accuracy[1d]) - liveforest_accuracy) > 0.1
        for: 15m
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} is ten points below its mean of the last day." }
      - alert: LiveforestAuditsUnanswered
        expr: max by (model) (liveforest_audits_unanswered) == 1
        for: 15m
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} decides less alone, since nobody labels its audits." }
      - alert: LiveforestDecidesLess
        expr: max by (model) (avg_over_time(liveforest_automation_share[1d]) - liveforest_automation_share) > 0.2
        for: 15m
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} passes far more to people than in the last day. Its quality says why." }
      - alert: LiveforestTrafficHarder
        expr: max by (model) (avg_over_time(liveforest_traffic_accuracy[1d]) - liveforest_traffic_accuracy) > 0.05
        for: 15m
        labels: { severity: warn }
        annotations: { summary: "Going by its inputs alone, {{ $labels.model }} is five points below its mean of the last day." }
      - alert: LiveforestTrafficUnfamiliar
        expr: max by (model, column) (liveforest_traffic_shift) > 0.2
        for: 30m
        labels: { severity: warn }
        annotations: { summary: "The inputs of {{ $labels.model }} are unlike its samples, in {{ $labels.column }}." }
      - alert: LiveforestNewClass
        expr: max by (model) (liveforest_new_groups) > 0
        for: 15m
        labels: { severity: info }
        annotations: { summary: "{{ $labels.model }} is getting a kind of sample that nobody has labelled. See its groups." }
      - alert: LiveforestDrift
        expr: max by (model) (increase(liveforest_discards_total[15m])) > 200
        for: 1m
        labels: { severity: info }
        annotations: { summary: "{{ $labels.model }} is replacing its trees, so its data has probably changed." }
      - alert: LiveforestTuningStuck
        expr: max by (model) (min_over_time(liveforest_tuning_running[2h])) == 1
        for: 2h
        labels: { severity: warn }
        annotations: { summary: "{{ $labels.model }} has been tuning for two hours." }
      - alert: LiveforestSlowPredictions
        expr: histogram_quantile(0.99, sum by (le) (rate(liveforest_prediction_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warn }
        annotations: { summary: "One prediction in a hundred takes over a second." }
      - alert: LiveforestServerErrors
        expr: sum(rate(liveforest_requests_total{status=~"5.."}[5m])) > 0.01 * sum(rate(liveforest_requests_total[5m]))
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Over 1% of requests fail." }
