{{- $job := printf "%s/%s" .Release.Namespace (include "dagrun.name" .) }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "dagrun.metadata" $ | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "dagrun.selector" $ | nindent 6 }}
  endpoints:
  - port: metrics
    interval: {{ .interval }}
    # `namespace` stays the one that a series is about, and does not become the operator's.
    honorLabels: true
    relabelings:
    - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
{{- end }}
{{- end }}
{{- with .Values.metrics.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "dagrun.metadata" $ | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
  - name: dagrun
    # Each alert has the label `job`, or else Alertmanager would take those of two releases for one.
    rules:
    - alert: DagrunHasNoLeader
      expr: absent(dagrun_leader{job="{{ $job }}"} == 1)
      for: 2m
      labels: {severity: critical, job: {{ quote $job }}}
      annotations:
        summary: No operator of {{ $job }} leads, so no node starts.
    - alert: DagrunKeepsFaulting
      # increase() extrapolates, so two faults come out as a little more than 2.
      expr: round(sum(increase(dagrun_faults_total{job="{{ $job }}"}[15m]))) > 2
      labels: {severity: warning, job: {{ quote $job }}}
      annotations:
        summary: Loops or watches of {{ $job }} keep dying. Its log has the cause.
    - alert: DagrunApiErrors
      expr: sum(rate(dagrun_api_errors_total{job="{{ $job }}",code=~"0|401|429|5.."}[5m])) > 0.1
      for: 10m
      labels: {severity: warning, job: {{ quote $job }}}
      annotations:
        summary: The API server keeps failing the calls of {{ $job }}.
    - alert: DagrunQueueIsSlow
      expr: max by (namespace) (dagrun_queue_head_wait_seconds{job="{{ $job }}"}) > 3600
      for: 5m
      labels: {severity: info, job: {{ quote $job }}}
      annotations:
        summary: A node in {{`{{ $labels.namespace }}`}} has waited over an hour for a slot. `dagrun queue` shows why.
    - alert: DagrunLockIsSlow
      expr: max by (namespace) (dagrun_lock_longest_wait_seconds{job="{{ $job }}"}) > 3600
      for: 5m
      labels: {severity: info, job: {{ quote $job }}}
      annotations:
        summary: A run in {{`{{ $labels.namespace }}`}} has waited over an hour for a lock. `dagrun queue` shows who holds it.
{{- end }}
{{- end }}
