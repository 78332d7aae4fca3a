{{/* The drain's timeout. Unless it is given, it outlasts the request timeout, as the service's default does. */}}
{{- define "service.drainSeconds" -}}
{{- $timeout := .Values.config.request_timeout | default "30s" -}}
{{- range .Values.env -}}
  {{- if and (eq .name "BOSUN_REQUEST_TIMEOUT") .value }}{{ $timeout = .value }}{{ end -}}
{{- end -}}
{{- .Values.shutdown.timeoutSeconds | default (include "service.seconds" $timeout | add 5 | min 86400) | int -}}
{{- end }}

{{/* A duration such as 90s, 1.5m or "1h 30min", rounded up to seconds. The service checks its form. */}}
{{- define "service.seconds" -}}
{{- $units := dict "^(n|u|µ)" 0.000001 "^(ms|milli)" 0.001 "^s" 1 "^(m|mins?|minutes?)$" 60 "^h" 3600 "^d" 86400 "^w" 604800 -}}
{{- $total := 0 -}}
{{- range $part := regexFindAll `[0-9.]+[a-zµ]+` (toString . | lower | nospace) -1 -}}
  {{- $number := regexFind `[0-9.]+` $part -}}
  {{- range $unit, $seconds := $units -}}
    {{- if regexMatch $unit (trimPrefix $number $part) }}{{ $total = mulf $number $seconds | addf $total }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- ceil $total | int -}}
{{- end }}
