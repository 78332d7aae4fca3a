{{/* What the service is told: its variables and its settings file. */}}

{{/* The settings file, from a map such as `config`. A running service ignores an empty file. */}}
{{- define "service.file" -}}
# From the chart's `config`.
{{ "" -}}
{{- range $key, $value := . -}}
{{- if kindIs "bool" $value }}{{ $value = include "service.setting" $value }}{{ end -}}
{{- if not (kindIs "invalid" $value) -}}
{{ $key }} = {{ include "service.toml" $value }}
{{ end -}}
{{- end -}}
{{- end }}

{{/* Changes with the settings that a running service cannot take up, and so replaces the pods. */}}
{{- define "service.fileChecksum" -}}
{{- $fixed := dict -}}
{{- range $key, $value := .Values.config -}}
  {{- if not (regexMatch "^(business_threads|business_queue|log_filter|pool_.+)$" $key) -}}
    {{- $_ := set $fixed $key $value -}}
  {{- end -}}
{{- end -}}
{{- include "service.file" $fixed | sha256sum -}}
{{- end }}

{{/*
A container's variables. Takes root, resources and serving (false for the migration).
Each row is a variable, the value it comes from, and its setting; an empty one is left out.
*/}}
{{- define "service.env" -}}
{{- $v := .root.Values -}}
{{- $limit := dig "limits" "cpu" nil .resources -}}
{{- $rows := list
  (list "BOSUN_CONFIG" "config" "/etc/bosun/config/bosun.toml")
  (list "BOSUN_CPU_REQUEST" "resources" (dig "requests" "cpu" nil .resources | default $limit))
  (list "BOSUN_CPU_LIMIT" "resources" $limit)
  (list "BOSUN_MEMORY_LIMIT" "resources" (dig "limits" "memory" nil .resources))
-}}
{{- if .serving -}}
  {{- $rows = concat $rows (list
    (list "BOSUN_LISTEN" "ports.http" (printf "[::]:%d" (int $v.ports.http)))
    (list "BOSUN_ADMIN_LISTEN" "ports.admin" (printf "[::]:%d" (int $v.ports.admin)))
    (list "BOSUN_DRAIN_DELAY" "shutdown.delaySeconds" (printf "%ds" (int $v.shutdown.delaySeconds)))
    (list "BOSUN_DRAIN_TIMEOUT" "shutdown.timeoutSeconds" (printf "%ds" (int $v.shutdown.timeoutSeconds)))
    (list "BOSUN_MODEL" "threads.model" $v.threads.model)
    (list "BOSUN_IO" "threads.io" $v.threads.io)
    (list "BOSUN_BOSS_THREADS" "threads.boss" $v.threads.boss)
    (list "BOSUN_WORKER_THREADS" "threads.workers" $v.threads.workers)
    (list "BOSUN_PIN" "threads.pin" $v.threads.pin)
  ) -}}
  {{- range $name, $listener := $v.listeners -}}
    {{- $variable := print "BOSUN_LISTEN_" $name | upper | replace "-" "_" -}}
    {{- $rows = append $rows (list $variable (print "listeners." $name) (printf "[::]:%d" (int $listener.port))) -}}
  {{- end -}}
  {{- range $key, $value := $v.threads.business -}}
    {{- $rows = append $rows (list (print "BOSUN_BUSINESS_" (upper $key)) (print "threads.business." $key) $value) -}}
  {{- end -}}
  {{- range $pool, $sizes := $v.threads.pools -}}
    {{- range $key, $value := $sizes -}}
      {{- $name := printf "BOSUN_POOL_%s_%s" $pool $key | upper | replace "-" "_" -}}
      {{- $rows = append $rows (list $name (printf "threads.pools.%s.%s" $pool $key) $value) -}}
    {{- end -}}
  {{- end -}}
  {{- if $v.tls.secretName -}}
    {{- $rows = append $rows (list "BOSUN_TLS_CERT" "tls.secretName" "/etc/bosun/tls/tls.crt") -}}
    {{- $rows = append $rows (list "BOSUN_TLS_KEY" "tls.secretName" "/etc/bosun/tls/tls.key") -}}
  {{- end -}}
  {{- if ne $v.tls.clientAuth "none" -}}
    {{- $rows = append $rows (list "BOSUN_TLS_CLIENT_CA" "tls.clientAuth" "/etc/bosun/tls/ca.crt") -}}
    {{- $rows = append $rows (list "BOSUN_TLS_CLIENT_AUTH" "tls.clientAuth" $v.tls.clientAuth) -}}
  {{- end -}}
{{- end -}}

{{- $users := dict -}}
{{- range $v.env }}{{ $_ := set $users .name . }}{{ end -}}
{{- $env := list -}}
{{- range $rows -}}
  {{- $name := index . 0 -}}
  {{- $key := trimPrefix "BOSUN_" $name | lower -}}
  {{- $source := index . 1 -}}
  {{- with include "service.setting" (index . 2) -}}
    {{- if hasKey $users $name -}}
      {{- fail (printf "env sets %s, which the chart sets from %s: remove it from env" $name $source) -}}
    {{- else if hasKey $v.config $key -}}
      {{- fail (printf "config.%s would have no effect, because %s wins: remove one of them" $key $source) -}}
    {{- end -}}
    {{- $env = append $env (dict "name" $name "value" .) -}}
  {{- end -}}
{{- end -}}

{{- range $name, $field := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" "POD_UID" "metadata.uid" "NODE_NAME" "spec.nodeName" -}}
  {{- if not (hasKey $users $name) -}}
    {{- $env = append $env (dict "name" $name "valueFrom" (dict "fieldRef" (dict "fieldPath" $field))) -}}
  {{- end -}}
{{- end -}}

{{- $attributes := list
  "k8s.pod.name=$(POD_NAME)" "k8s.pod.uid=$(POD_UID)" "k8s.namespace.name=$(POD_NAMESPACE)"
  "k8s.node.name=$(NODE_NAME)" "service.instance.id=$(POD_UID)"
  (print "k8s.deployment.name=" (include "service.fullname" .root))
  (print "service.version=" (include "service.tag" .root))
-}}
{{- range $v.env -}}
  {{- $entry := deepCopy . -}}
  {{- if hasKey . "value" }}{{ $_ := set $entry "value" (include "service.text" .value) }}{{ end -}}
  {{- if eq .name "OTEL_RESOURCE_ATTRIBUTES" -}}
    {{- /* Renamed, so that the user's attributes join the pod's wherever they come from. */ -}}
    {{- $_ := set $entry "name" "EXTRA_RESOURCE_ATTRIBUTES" -}}
    {{- $attributes = append $attributes "$(EXTRA_RESOURCE_ATTRIBUTES)" -}}
  {{- end -}}
  {{- $env = append $env $entry -}}
{{- end -}}
{{- append $env (dict "name" "OTEL_RESOURCE_ATTRIBUTES" "value" (join "," $attributes)) | toYaml -}}
{{- end }}
