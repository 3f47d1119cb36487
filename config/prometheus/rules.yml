groups:
  - name: spanwatch-stories
    rules:
      # The detector shows a story for a few minutes, and only if its frame is recent. Looking back
      # bridges a failed scrape, after which the same story would be announced again.
      - alert: SpanwatchStory
        expr: max by (job, story, kind, phrase, streams, scope) (max_over_time(spanwatch_story_info[15m]))
        labels: {severity: story}
        annotations:
          summary: >-
            {{ if eq $labels.kind "change" }}Stopped{{ else if eq $labels.kind "novel" }}First seen{{
            else if eq $labels.kind "number" }}Shifted{{ else if eq $labels.kind "volume" }}Volume{{
            else }}Surging{{ end }}:
            "{{ $labels.phrase }}"{{ with $labels.streams }} in {{ . }}{{ end }}

  - name: spanwatch-health
    rules:
      - alert: SpanwatchWorkerMissing
        expr: |
          group by (job, role) (last_over_time(spanwatch_build_info[1d]))
          unless group by (job, role) (spanwatch_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.role }} is active

      - alert: SpanwatchWorkerStalled
        expr: |
          time() - max by (job, role, instance) (spanwatch_last_loop_timestamp_seconds > 0) > 120
          or
          sum by (job, role, instance) (spanwatch_lag_records) > 0
            and on (job, role, instance) increase(spanwatch_records_total[10m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.role }} at {{ $labels.instance }} has stopped making progress

      - alert: SpanwatchDependencyDown
        expr: min by (job, dependency) (spanwatch_dependency_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Workers can't reach {{ $labels.dependency }}

      - alert: SpanwatchLagGrowing
        expr: |
          sum by (job, role) (spanwatch_lag_records) > 1000
          and sum by (job, role) (spanwatch_lag_records) > sum by (job, role) (spanwatch_lag_records offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} is {{ $value | humanize }} records behind, and losing ground

      # More than one record in ten, and more than a stray few.
      - alert: SpanwatchDeadLetterFlood
        expr: |
          sum by (job, role) (increase(spanwatch_dead_letters_total[5m]))
            > 0.1 * sum by (job, role) (increase(spanwatch_records_total[5m])) + 10
          or max by (job, role) (spanwatch_dead_letter_flood) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} is refusing many records; `spanwatch tail dead-letters` says why

      - alert: SpanwatchRecordsExpired
        expr: sum by (job, role) (increase(spanwatch_skipped_records_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records before the {{ $labels.role }} had read them

      # An old snapshot is no fault while nobody teaches. One that should have been replaced is.
      - alert: SpanwatchModelStale
        expr: |
          max by (job) (spanwatch_snapshot_stale_seconds) > 300
          or max by (job) (spanwatch_model_unpublished_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: What was taught has not reached the classifiers for {{ $value | humanizeDuration }}

      - alert: SpanwatchSnapshotHeld
        expr: max by (job) (spanwatch_snapshot_held) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The newest snapshot is clearly worse and is held back, so nothing taught reaches the classifiers

      - alert: SpanwatchAccuracyFalling
        expr: |
          max by (job) (quantile_over_time(0.5, spanwatch_running_score{measure="f1"}[1d]))
          - max by (job) (spanwatch_running_score{measure="f1"}) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Running F1 is {{ $value | humanizePercentage }} below its median of the last day
