# Prometheus alert rules for a Bosun service. The chart narrows each `job` matcher to its release.
groups:
  - name: bosun
    rules:
      - alert: BosunHttpErrors
        expr: |
          sum by (namespace, job) (rate(http_server_request_duration_seconds_count{job=~".+", error_type!=""}[5m]))
            / sum by (namespace, job) (rate(http_server_request_duration_seconds_count{job=~".+"}[5m]))
            > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} fails {{ $value | humanizePercentage }} of its HTTP requests."
          description: A 503 is overload, a 504 a timeout, and a 500 has its cause in the log.

      - alert: BosunGrpcErrors
        expr: |
          sum by (namespace, job) (rate(rpc_server_call_duration_seconds_count{job=~".+", error_type!="", rpc_method!="_OTHER"}[5m]))
            / sum by (namespace, job) (rate(rpc_server_call_duration_seconds_count{job=~".+", rpc_method!~"_OTHER|grpc.health.v1.Health/.+"}[5m]))
            > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} fails {{ $value | humanizePercentage }} of its gRPC calls."
          description: UNAVAILABLE is overload or a failing upstream, and INTERNAL has its cause in the log.

      - alert: BosunReactorStalls
        expr: sum by (namespace, job, pod) (increase(bosun_reactor_stalls_total{job=~".+"}[10m])) > 3
        labels:
          severity: warning
        annotations:
          summary: "Reactors of {{ $labels.pod }} keep stalling."
          description: The log line `reactor stalled` has the route and the stack. Move that work to a pool.

      - alert: BosunReactorsSaturated
        expr: avg by (namespace, job, pod) (rate(bosun_reactor_busy_seconds_total{job=~".+"}[5m])) > 0.85
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Reactors of {{ $labels.pod }} are busy {{ $value | humanizePercentage }} of the time."
          description: Add replicas or CPU. /debug/profile shows where the time goes.

      - alert: BosunPoolRefusingJobs
        expr: sum by (namespace, job, pod, pool) (rate(bosun_pool_refusals_total{job=~".+", reason=~"queue_full|overloaded|expired"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.pool }} pool of {{ $labels.pod }} refuses jobs."
          description: Give it more threads if its jobs wait, and more CPU or replicas if they compute. /debug/threads says which.

      - alert: BosunDatabasePoolRefusing
        expr: |
          sum by (namespace, job, pod, db_client_connection_pool_name) (
            rate(db_client_connection_timeouts_total{job=~".+"}[2m]) + rate(bosun_db_connection_shed_total{job=~".+"}[2m])
          ) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Queries of {{ $labels.pod }} get no connection to {{ $labels.db_client_connection_pool_name }}."
          description: The database is away, or the pool is full. /debug/threads lists the dearest statements.

      - alert: BosunSlowQueries
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, le) (rate(db_client_operation_duration_seconds_bucket{job=~".+"}[5m])))
            > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "More than 5% of the database queries of {{ $labels.job }} take over a second."
          description: The log line `slow query` has the statement and the request id.

      - alert: BosunCpuThrottled
        expr: |
          sum by (namespace, job, pod) (rate(bosun_cpu_throttled_periods_total{job=~".+"}[5m]))
            / sum by (namespace, job, pod) (rate(bosun_cpu_periods_total{job=~".+"}[5m]))
            > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} uses up its CPU quota in {{ $value | humanizePercentage }} of periods."
          description: Each time, all its threads freeze. Raise resources.limits.cpu, or add replicas.

      - alert: BosunConnectionsNearLimit
        expr: |
          sum by (namespace, job, pod) (bosun_reactor_connections{job=~".+"})
            / sum by (namespace, job, pod) (bosun_connections_limit{job=~".+"})
            > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} holds {{ $value | humanizePercentage }} of the connections it may."
          description: Raise BOSUN_MAX_CONNECTIONS, or add replicas.

      - alert: BosunThreadRestarted
        expr: sum by (namespace, job, pod) (increase(bosun_thread_restarts_total{job=~".+"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A boss, reactor or pool loop of {{ $labels.pod }} died and was started again."
          description: The log line `panicked` has the cause.

      - alert: BosunBackgroundTaskFailing
        expr: sum by (namespace, job, pod) (increase(bosun_task_failures_total{job=~".+"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A background task of {{ $labels.pod }} failed."
          description: The log names the task and its error.

      - alert: BosunThreadStalled
        expr: max by (namespace, job, pod, thread) (bosun_thread_stalled{job=~".+"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The thread {{ $labels.thread }} of {{ $labels.pod }} is blocked."
          description: The log line `thread stalled` has the stack. Move that work to a pool.

      - alert: BosunConsumerNotSubscribed
        expr: min by (namespace, job, pod, messaging_destination_name) (bosun_consumer_subscribed{job=~".+"}) < 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pod }} gets no messages from {{ $labels.messaging_destination_name }}."
          description: The log line `consumer is not subscribed` has the broker's error.

      - alert: BosunMessagesFailing
        expr: |
          sum by (namespace, job, messaging_destination_name) (rate(messaging_process_duration_seconds_count{job=~".+", error_type!=""}[5m]))
            / sum by (namespace, job, messaging_destination_name) (rate(messaging_process_duration_seconds_count{job=~".+"}[5m]))
            > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} fails {{ $value | humanizePercentage }} of the messages from {{ $labels.messaging_destination_name }}."
          description: The log line `message failed` has the cause.

      - alert: BosunReloadFailed
        expr: max by (namespace, job, pod, file) (bosun_reload_failed{job=~".+"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pod }} refuses its new {{ $labels.file }}."
          description: It runs on with the old one, but could not start again. The log line `not reloaded` has the cause.

      - alert: BosunTelemetryLost
        expr: |
          sum by (namespace, job, pod) (rate(bosun_log_dropped_total{job=~".+"}[5m])) > 0
            or sum by (namespace, job, pod) (rate(bosun_otlp_dropped_total{job=~".+"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} drops log lines, spans or metrics."
          description: Check the node's log agent and the collector. Requests are not affected.
