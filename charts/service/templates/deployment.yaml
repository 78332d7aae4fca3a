{{- include "service.values" . }}
{{- $v := .Values }}
{{- if and (ne $v.tls.clientAuth "none") (not $v.tls.secretName) }}
{{- fail "tls.clientAuth needs tls.secretName: name a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if eq (int $v.ports.http) (int $v.ports.admin) }}
{{- fail "ports.http and ports.admin are the same: change one" }}
{{- end }}
{{- $taken := dict (toString (int $v.ports.http)) "ports.http" (toString (int $v.ports.admin)) "ports.admin" }}
{{- range $name, $listener := $v.listeners }}
{{- $port := toString (int $listener.port) }}
{{- with get $taken $port }}{{ fail (printf "listeners.%s.port and %s are the same: change one" $name .) }}{{ end }}
{{- $_ := set $taken $port (printf "listeners.%s.port" $name) }}
{{- end }}
{{- $needed := add (dig "preStop" "sleep" "seconds" 0 $v.lifecycle) $v.shutdown.delaySeconds (include "service.drainSeconds" .) $v.shutdown.cleanupSeconds }}
{{- $grace := $v.terminationGracePeriodSeconds | default $needed | int64 }}
{{- if lt $grace $needed }}
{{- fail (printf "terminationGracePeriodSeconds would cut the shutdown, which may take %d: raise it, or set lower values under shutdown" $needed) }}
{{- end }}
{{- $selector := include "service.selector" . | fromYaml }}
{{- $serving := dict "root" . "serving" true "env" $v.env "envFrom" $v.envFrom
  "resources" (include "service.resources" . | fromYaml)
  "owner" (print "k8s.deployment.name=" (include "service.fullname" .))
}}
{{- $replicas := include "service.replicas" . }}
{{- $annotations := merge (ternary (dict "bosun/replicas" "left-out") (dict) (empty $replicas)) $v.annotations -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "service.metadata" (dict "root" . "annotations" $annotations) | nindent 2 }}
spec:
  {{- with $replicas }}
  replicas: {{ . }}
  {{- end }}
  {{- include "service.fields" (list $v "minReadySeconds" "revisionHistoryLimit" "progressDeadlineSeconds") | nindent 2 }}
  {{- if eq $v.strategy.type "Recreate" }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {{- toYaml $v.strategy | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "service.labels" (dict "root" . "labels" $v.podLabels) | nindent 8 }}
      {{- with $v.podAnnotations }}
      annotations: {{- include "service.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "service.pod" $v | nindent 6 }}
      serviceAccountName: {{ include "service.accountName" . | quote }}
      automountServiceAccountToken: {{ include "service.automount" . }}
      terminationGracePeriodSeconds: {{ $grace }}
      {{- include "service.fields" (list $v "affinity" "hostNetwork" "shareProcessNamespace" "readinessGates" "resourceClaims") | nindent 6 }}
      {{- with $v.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "labelSelector" (dict "matchLabels" $selector) "matchLabelKeys" (list "pod-template-hash") }}
        - {{- ternary . (merge $own .) (hasKey . "labelSelector") | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      {{- include "service.initContainers" . | nindent 6 }}
      containers:
        - name: service
          {{- include "service.container" . | nindent 10 }}
          {{- with $v.args }}
          args: {{ include "service.textList" . }}
          {{- end }}
          {{- include "service.fields" (list $v "lifecycle") | nindent 10 }}
          {{- include "service.configured" $serving | nindent 10 }}
          ports:
            {{- if or $v.service.enabled $v.service.headless }}
            - {name: http, containerPort: {{ int $v.ports.http }}}
            {{- end }}
            - {name: admin, containerPort: {{ int $v.ports.admin }}}
            {{- range $name, $listener := $v.listeners }}
            - {name: {{ quote $name }}, containerPort: {{ int $listener.port }}}
            {{- end }}
          {{- range $probe, $path := dict "startup" "/livez" "readiness" "/readyz" "liveness" "/livez" }}
          {{ $probe }}Probe:
            httpGet: {path: {{ $path }}, port: admin}
            {{- get $v.probes $probe | toYaml | nindent 12 }}
          {{- end }}
        {{- with $v.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes: {{- include "service.volumes" $serving | nindent 8 }}
