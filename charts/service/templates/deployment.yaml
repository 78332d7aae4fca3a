{{- if and (ne .Values.tls.clientAuth "none") (not .Values.tls.secretName) }}
{{- fail "tls.clientAuth needs tls.secretName: name a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if eq (int .Values.ports.http) (int .Values.ports.admin) }}
{{- fail "ports.http and ports.admin are the same: change one" }}
{{- end }}
{{- $taken := dict (toString (int .Values.ports.http)) "ports.http" (toString (int .Values.ports.admin)) "ports.admin" }}
{{- range $name, $listener := .Values.listeners }}
{{- $port := toString (int $listener.port) }}
{{- with get $taken $port }}{{ fail (printf "listeners.%s.port and %s are the same: change one" $name .) }}{{ end }}
{{- $_ := set $taken $port (printf "listeners.%s.port" $name) }}
{{- end }}
{{- $selector := include "service.selector" . | fromYaml }}
{{- $serving := dict "root" . "serving" true "resources" (include "service.resources" . | fromYaml) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "service.metadata" (dict "root" . "annotations" .Values.annotations) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  minReadySeconds: {{ int .Values.minReadySeconds }}
  {{- if eq .Values.strategy.type "Recreate" }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {{- toYaml .Values.strategy | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "service.labels" (dict "root" . "labels" .Values.podLabels) | nindent 8 }}
      {{- $checksum := dict "checksum/config" (include "service.fileChecksum" .) }}
      annotations: {{- include "service.textMap" (mergeOverwrite $checksum .Values.podAnnotations) | nindent 8 }}
    spec:
      {{- include "service.pod" . | nindent 6 }}
      serviceAccountName: {{ include "service.accountName" . | quote }}
      automountServiceAccountToken: {{ .Values.serviceAccount.automount }}
      {{- with .Values.shutdown }}
      terminationGracePeriodSeconds: {{ add .delaySeconds .timeoutSeconds .cleanupSeconds }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "labelSelector" (dict "matchLabels" $selector) "matchLabelKeys" (list "pod-template-hash") }}
        - {{- ternary . (merge $own .) (hasKey . "labelSelector") | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      {{- with .Values.initContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: service
          {{- include "service.container" . | nindent 10 }}
          {{- include "service.configured" $serving | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ int .Values.ports.http }}}
            - {name: admin, containerPort: {{ int .Values.ports.admin }}}
            {{- range $name, $listener := .Values.listeners }}
            - {name: {{ quote $name }}, containerPort: {{ int $listener.port }}}
            {{- end }}
          {{- range $probe, $path := dict "startup" "/livez" "readiness" "/readyz" "liveness" "/livez" }}
          {{ $probe }}Probe:
            httpGet: {path: {{ $path }}, port: admin}
            {{- with get $.Values.probes $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      volumes: {{- include "service.volumes" $serving | nindent 8 }}
