receivers:
  - name: stories
    webhook_configs:
      - url: &webhook http://127.0.0.1:5001/  # Put your webhook's address here.
        send_resolved: false
  - name: operators
    webhook_configs:
      - url: *webhook

route:
  receiver: operators
  group_by: [job, alertname]
  routes:
    # One notification per story, at once. Its alert has ended long before it could be repeated.
    - matchers: ['severity="story"']
      receiver: stories
      group_by: [job, story]
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 24h

inhibit_rules:
  # An outage explains the stalls, the lag and the stale model that come with it.
  - source_matchers: ['alertname="SpanwatchDependencyDown"']
    target_matchers: ['alertname=~"Spanwatch(WorkerStalled|LagGrowing|ModelStale)"']
    equal: [job]
