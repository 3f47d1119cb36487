# For `promtool test rules`. In each case job "sick" has the fault, and job "well" looks much like it without.
rule_files: [../../config/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a notification says what kind of story it is
    interval: 1m
    input_series:
      - series: spanwatch_story_info{job="a", instance="d", story="s3", kind="novel", phrase="disk full", scope="global"}
        values: 1 stale
    alert_rule_test:
      - alertname: SpanwatchStory
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: story, job: a, story: s3, kind: novel, phrase: disk full, scope: global}
            exp_annotations: {summary: 'First seen: "disk full"'}

  - name: a story fires at once, and goes on through a failed scrape
    interval: 1m
    input_series:
      - series: spanwatch_story_info{job="a", instance="d", story="s1", kind="event", phrase="app is down", streams="chat, app", scope="local"}
        values: _ 1 stale _ 1 stale
      - series: spanwatch_story_info{job="a", instance="d", story="s2", kind="change", phrase="heartbeat ok", scope="global"}
        values: _x29 1 stale
    alert_rule_test:
      - {alertname: SpanwatchStory, eval_time: 0m}
      - alertname: SpanwatchStory
        eval_time: 1m
        exp_alerts: &story
          - exp_labels: {severity: story, job: a, story: s1, kind: event, phrase: app is down, streams: "chat, app", scope: local}
            exp_annotations: {summary: 'Surging: "app is down" in chat, app'}
      - {alertname: SpanwatchStory, eval_time: 3m, exp_alerts: *story}
      - {alertname: SpanwatchStory, eval_time: 25m}
      - alertname: SpanwatchStory
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: story, job: a, story: s2, kind: change, phrase: heartbeat ok, scope: global}
            exp_annotations: {summary: 'Stopped: "heartbeat ok"'}

  - name: a role with no active worker fires, and scaling down does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_build_info{job="sick", role="trainer", instance="a"}', values: 1x3 stale}
      - {series: 'spanwatch_build_info{job="well", role="trainer", instance="b"}', values: 1x3 stale}
      - {series: 'spanwatch_build_info{job="well", role="trainer", instance="c"}', values: 1x10}
      - {series: 'spanwatch_active{job="sick", role="trainer", instance="a"}', values: 1x3 stale}
      - {series: 'spanwatch_active{job="sick", role="trainer", instance="standby"}', values: 0x10}
      - {series: 'spanwatch_active{job="well", role="trainer", instance="c"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: SpanwatchWorkerMissing, eval_time: 5m}
      - alertname: SpanwatchWorkerMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: sick, role: trainer}
            exp_annotations: {summary: No trainer is active}

  - name: a loop that stopped or a lag that is not worked on fires, and an idle topic does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_last_loop_timestamp_seconds{job="sick", role="trainer", instance="a"}', values: 60x20}
      - {series: 'spanwatch_lag_records{job="sick", role="classifier", instance="b", partition="0"}', values: 7x20}
      - {series: 'spanwatch_records_total{job="sick", role="classifier", instance="b"}', values: 500x20}
      - {series: 'spanwatch_last_loop_timestamp_seconds{job="well", role="classifier", instance="c"}', values: 1+60x20}
      - {series: 'spanwatch_lag_records{job="well", role="classifier", instance="c", partition="0"}', values: 0x20}
      - {series: 'spanwatch_records_total{job="well", role="classifier", instance="c"}', values: 500x20}
    alert_rule_test:
      - alertname: SpanwatchWorkerStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: sick, role: trainer, instance: a}
            exp_annotations: {summary: The trainer at a has stopped making progress}
          - exp_labels: {severity: critical, job: sick, role: classifier, instance: b}
            exp_annotations: {summary: The classifier at b has stopped making progress}

  - name: an outage fires, and a blip does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_dependency_up{job="sick", role="trainer", dependency="redis"}', values: 1 0x5}
      - {series: 'spanwatch_dependency_up{job="well", role="trainer", dependency="redis"}', values: 1 1 1 1 0 1}
    alert_rule_test:
      - alertname: SpanwatchDependencyDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: sick, dependency: redis}
            exp_annotations: {summary: Workers can't reach redis}

  - name: growing lag fires, and a backlog that is being worked off does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_lag_records{job="sick", role="classifier", partition="0"}', values: 0+1000x20}
      - {series: 'spanwatch_lag_records{job="well", role="classifier", partition="0"}', values: 900000-1000x20}
    alert_rule_test:
      - alertname: SpanwatchLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick, role: classifier}
            exp_annotations: {summary: "The classifier is 20k records behind, and losing ground"}

  - name: a flood of dead letters fires, also after it has ended the input, and a trickle does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_records_total{job="sick", role="trainer"}', values: 0+1000x10}
      - {series: 'spanwatch_dead_letters_total{job="sick", role="trainer", reason="a"}', values: 0+200x10}
      - {series: 'spanwatch_dead_letter_flood{job="sick", role="detector"}', values: 1x10}
      - {series: 'spanwatch_records_total{job="well", role="trainer"}', values: 0+1000x10}
      - {series: 'spanwatch_dead_letters_total{job="well", role="trainer", reason="a"}', values: 0+20x10}
    alert_rule_test:
      - alertname: SpanwatchDeadLetterFlood
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick, role: trainer}
            exp_annotations: {summary: The trainer is refusing many records; `spanwatch tail dead-letters` says why}
          - exp_labels: {severity: warning, job: sick, role: detector}
            exp_annotations: {summary: The detector is refusing many records; `spanwatch tail dead-letters` says why}

  - name: records that expired unread fire
    interval: 1m
    input_series:
      - {series: 'spanwatch_skipped_records_total{job="sick", role="trainer"}', values: 0 0 40 40}
      - {series: 'spanwatch_skipped_records_total{job="well", role="trainer"}', values: 0x3}
    alert_rule_test:
      - alertname: SpanwatchRecordsExpired
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: sick, role: trainer}
            exp_annotations: {summary: Kafka deleted records before the trainer had read them}

  - name: a model that should have been replaced fires, and one that is only old does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_model_unpublished_seconds{job="sick"}', values: 0+60x10}
      - {series: 'spanwatch_snapshot_stale_seconds{job="sick"}', values: 0x10}
      - {series: 'spanwatch_snapshot_stale_seconds{job="also sick"}', values: 0+60x10}
      - {series: 'spanwatch_snapshot_stale_seconds{job="well"}', values: 0x10}
      - {series: 'spanwatch_snapshot_timestamp_seconds{job="well"}', values: 1x10}
    alert_rule_test:
      - {alertname: SpanwatchModelStale, eval_time: 4m}
      - alertname: SpanwatchModelStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick}
            exp_annotations: &stale {summary: What was taught has not reached the classifiers for 10m 0s}
          - {exp_labels: {severity: warning, job: also sick}, exp_annotations: *stale}

  - name: a held snapshot fires, unless it is soon replaced
    interval: 1m
    input_series:
      - {series: 'spanwatch_snapshot_held{job="sick"}', values: 0 1x5}
      - {series: 'spanwatch_snapshot_held{job="well"}', values: 0 0 0 1 0 0}
    alert_rule_test:
      - alertname: SpanwatchSnapshotHeld
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick}
            exp_annotations:
              summary: The newest snapshot is clearly worse and is held back, so nothing taught reaches the classifiers

  - name: falling accuracy fires, and a model that is still learning does not
    interval: 1m
    input_series:
      - {series: 'spanwatch_running_score{job="sick", measure="f1"}', values: 0.95x60 0.75x30}
      - {series: 'spanwatch_running_score{job="well", measure="f1"}', values: 0.2+0.005x90}
    alert_rule_test:
      - {alertname: SpanwatchAccuracyFalling, eval_time: 65m}
      - alertname: SpanwatchAccuracyFalling
        eval_time: 85m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick}
            exp_annotations: {summary: Running F1 is 20% below its median of the last day}
