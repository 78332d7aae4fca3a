# Unit tests of the alert rules: `promtool test rules charts/service/tests/alerts.yaml`.
rule_files:
  - ../files/alerts.yaml
tests:
  - name: server errors above 5% fire; client errors do not count
    interval: 1m
    input_series:
      - series: http_server_request_duration_seconds_count{job="orders", pod="a", error_type="503"}
        values: 0+60x20
      - series: http_server_request_duration_seconds_count{job="orders", pod="a", http_response_status_code="200"}
        values: 0+540x20
      - series: http_server_request_duration_seconds_count{job="quiet", pod="b", error_type="500"}
        values: 0+6x20
      - series: http_server_request_duration_seconds_count{job="quiet", pod="b", http_response_status_code="404"}
        values: 0+594x20
    alert_rule_test:
      - alertname: BosunHttpErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: orders }
            exp_annotations:
              summary: orders fails 10% of its HTTP requests.
              description: A 503 is overload, a 504 a timeout, and a 500 has its cause in the log.

  - name: health checks do not hide errors, and unknown methods make none
    interval: 1m
    input_series:
      - series: rpc_server_call_duration_seconds_count{job="orders", pod="a", rpc_method="a.B/C", error_type="INTERNAL"}
        values: 0+60x20
      - series: rpc_server_call_duration_seconds_count{job="orders", pod="a", rpc_method="a.B/C"}
        values: 0+540x20
      - series: rpc_server_call_duration_seconds_count{job="orders", pod="a", rpc_method="grpc.health.v1.Health/Check"}
        values: 0+6000x20
      - series: rpc_server_call_duration_seconds_count{job="quiet", pod="b", rpc_method="_OTHER", error_type="UNIMPLEMENTED"}
        values: 0+600x20
      - series: rpc_server_call_duration_seconds_count{job="quiet", pod="b", rpc_method="a.B/C"}
        values: 0+60x20
    alert_rule_test:
      - alertname: BosunGrpcErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: orders }
            exp_annotations:
              summary: orders fails 10% of its gRPC calls.
              description: UNAVAILABLE is overload or a failing upstream, and INTERNAL has its cause in the log.

  - name: repeated stalls fire; one does not
    interval: 1m
    input_series:
      - series: bosun_reactor_stalls_total{job="orders", pod="a"}
        values: 0+1x20
      - series: bosun_reactor_stalls_total{job="orders", pod="b"}
        values: 0x10 1x10
    alert_rule_test:
      - alertname: BosunReactorStalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: Reactors of a keep stalling.
              description: The log line `reactor stalled` has the route and the stack. Move that work to a pool.

  - name: busy reactors fire; one busy reactor of two does not
    interval: 1m
    input_series:
      - series: bosun_reactor_busy_seconds_total{job="orders", pod="a"}
        values: 0+54x20
      - series: bosun_reactor_busy_seconds_total{job="orders", pod="b", reactor="worker-0"}
        values: 0+60x20
      - series: bosun_reactor_busy_seconds_total{job="orders", pod="b", reactor="worker-1"}
        values: 0+6x20
    alert_rule_test:
      - alertname: BosunReactorsSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: Reactors of a are busy 90% of the time.
              description: Add replicas or CPU. /debug/profile shows where the time goes.

  - name: steady refusals fire; a burst and callers who left do not
    interval: 1m
    input_series:
      - series: bosun_pool_refusals_total{job="orders", pod="a", pool="hash", reason="overloaded"}
        values: 0+9x20
      - series: bosun_pool_refusals_total{job="orders", pod="a", pool="business", reason="abandoned"}
        values: 0+9x20
      - series: bosun_pool_refusals_total{job="orders", pod="b", pool="hash", reason="queue_full"}
        values: 0x12 500x8
    alert_rule_test:
      - alertname: BosunPoolRefusingJobs
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a, pool: hash }
            exp_annotations:
              summary: The hash pool of a refuses jobs.
              description: Give it more threads if its jobs wait, and more CPU or replicas if they compute. /debug/threads says which.

  - name: a database pool that keeps shedding fires; one that timed out once does not
    interval: 1m
    input_series:
      - series: bosun_db_connection_shed_total{job="orders", pod="a", db_client_connection_pool_name="db:5432/orders"}
        values: 0+9x20
      - series: db_client_connection_timeouts_total{job="orders", pod="a", db_client_connection_pool_name="db:5432/orders"}
        values: 0x20
      - series: bosun_db_connection_shed_total{job="orders", pod="b", db_client_connection_pool_name="db:5432/orders"}
        values: 0x20
      - series: db_client_connection_timeouts_total{job="orders", pod="b", db_client_connection_pool_name="db:5432/orders"}
        values: 0x12 500x8
    alert_rule_test:
      - alertname: BosunDatabasePoolRefusing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a, db_client_connection_pool_name: "db:5432/orders" }
            exp_annotations:
              summary: Queries of a get no connection to db:5432/orders.
              description: The database is away, or the pool is full. /debug/threads lists the dearest statements.

  - name: many slow queries fire; a few do not
    interval: 1m
    input_series:
      - series: db_client_operation_duration_seconds_bucket{job="orders", pod="a", le="1"}
        values: 0+80x20
      - series: db_client_operation_duration_seconds_bucket{job="orders", pod="a", le="2.5"}
        values: 0+100x20
      - series: db_client_operation_duration_seconds_bucket{job="orders", pod="a", le="+Inf"}
        values: 0+100x20
      - series: db_client_operation_duration_seconds_bucket{job="quiet", pod="b", le="1"}
        values: 0+99x20
      - series: db_client_operation_duration_seconds_bucket{job="quiet", pod="b", le="2.5"}
        values: 0+100x20
      - series: db_client_operation_duration_seconds_bucket{job="quiet", pod="b", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - alertname: BosunSlowQueries
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders }
            exp_annotations:
              summary: More than 5% of the database queries of orders take over a second.
              description: The log line `slow query` has the statement and the request id.

  - name: throttling fires; a pod with no quota does not
    interval: 1m
    input_series:
      - series: bosun_cpu_throttled_periods_total{job="orders", pod="a"}
        values: 0+300x20
      - series: bosun_cpu_periods_total{job="orders", pod="a"}
        values: 0+600x20
      - series: bosun_cpu_throttled_periods_total{job="orders", pod="b"}
        values: 0x20
      - series: bosun_cpu_periods_total{job="orders", pod="b"}
        values: 0x20
    alert_rule_test:
      - alertname: BosunCpuThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: a uses up its CPU quota in 50% of periods.
              description: Each time, all its threads freeze. Raise resources.limits.cpu, or add replicas.

  - name: connections add up over reactors
    interval: 1m
    input_series:
      - series: bosun_reactor_connections{job="orders", pod="a", reactor="worker-0"}
        values: 50x20
      - series: bosun_reactor_connections{job="orders", pod="a", reactor="worker-1"}
        values: 45x20
      - series: bosun_connections_limit{job="orders", pod="a"}
        values: 100x20
      - series: bosun_reactor_connections{job="orders", pod="b"}
        values: 50x20
      - series: bosun_connections_limit{job="orders", pod="b"}
        values: 100x20
    alert_rule_test:
      - alertname: BosunConnectionsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: a holds 95% of the connections it may.
              description: Raise BOSUN_MAX_CONNECTIONS, or add replicas.

  - name: a restart fires, until it is old
    interval: 1m
    input_series:
      - series: bosun_thread_restarts_total{job="orders", pod="a"}
        values: 0x10 1x10
      - series: bosun_thread_restarts_total{job="orders", pod="b"}
        values: 0 1x20
    alert_rule_test:
      - alertname: BosunThreadRestarted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: A boss, reactor or pool loop of a died and was started again.
              description: The log line `panicked` has the cause.

  - name: a failed task fires
    interval: 1m
    input_series:
      - series: bosun_task_failures_total{job="orders", pod="a"}
        values: 0x10 1x10
      - series: bosun_task_failures_total{job="orders", pod="b"}
        values: 0x20
    alert_rule_test:
      - alertname: BosunBackgroundTaskFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: A background task of a failed.
              description: The log names the task and its error.

  - name: either kind of loss fires while it goes on
    interval: 1m
    input_series:
      - series: bosun_log_dropped_total{job="orders", pod="a"}
        values: 0+5x20
      - series: bosun_log_dropped_total{job="orders", pod="b"}
        values: 0x20
      - series: bosun_otlp_dropped_total{job="orders", pod="b", reason="queue_full"}
        values: 0+1x20
      - series: bosun_log_dropped_total{job="orders", pod="c"}
        values: 7x20
    alert_rule_test:
      - alertname: BosunTelemetryLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a }
            exp_annotations:
              summary: a drops log lines, spans or metrics.
              description: Check the node's log agent and the collector. Requests are not affected.
          - exp_labels: { severity: warning, job: orders, pod: b }
            exp_annotations:
              summary: b drops log lines, spans or metrics.
              description: Check the node's log agent and the collector. Requests are not affected.

  - name: a stall that lasts fires; one that ended does not
    interval: 1m
    input_series:
      - series: bosun_thread_stalled{job="orders", pod="a", thread="task-sync"}
        values: 0x10 1x10
      - series: bosun_thread_stalled{job="orders", pod="a", thread="app"}
        values: 1x10 0x10
    alert_rule_test:
      - alertname: BosunThreadStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, pod: a, thread: task-sync }
            exp_annotations:
              summary: The thread task-sync of a is blocked.
              description: The log line `thread stalled` has the stack. Move that work to a pool.

  - name: a lost subscription fires; a broker's restart does not
    interval: 1m
    input_series:
      - series: bosun_consumer_subscribed{job="orders", pod="a", messaging_destination_name="paid"}
        values: 1x5 0x15
      - series: bosun_consumer_subscribed{job="orders", pod="b", messaging_destination_name="paid"}
        values: 1x16 0x4
    alert_rule_test:
      - alertname: BosunConsumerNotSubscribed
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, job: orders, pod: a, messaging_destination_name: paid }
            exp_annotations:
              summary: a gets no messages from paid.
              description: The log line `consumer is not subscribed` has the broker's error.

  - name: failed messages above 5% fire
    interval: 1m
    input_series:
      - series: messaging_process_duration_seconds_count{job="orders", messaging_destination_name="paid", error_type="panic"}
        values: 0+60x20
      - series: messaging_process_duration_seconds_count{job="orders", messaging_destination_name="paid"}
        values: 0+540x20
      - series: messaging_process_duration_seconds_count{job="orders", messaging_destination_name="sent", error_type="INTERNAL"}
        values: 0+6x20
      - series: messaging_process_duration_seconds_count{job="orders", messaging_destination_name="sent"}
        values: 0+594x20
    alert_rule_test:
      - alertname: BosunMessagesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, job: orders, messaging_destination_name: paid }
            exp_annotations:
              summary: orders fails 10% of the messages from paid.
              description: The log line `message failed` has the cause.

  - name: a refused file fires until it is mended
    interval: 1m
    input_series:
      - series: bosun_reload_failed{job="orders", pod="a", file="settings"}
        values: 0x10 1x10
      - series: bosun_reload_failed{job="orders", pod="a", file="certificate"}
        values: 1x10 0x10
    alert_rule_test:
      - alertname: BosunReloadFailed
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, job: orders, pod: a, file: settings }
            exp_annotations:
              summary: a refuses its new settings.
              description: It runs on with the old one, but could not start again. The log line `not reloaded` has the cause.
