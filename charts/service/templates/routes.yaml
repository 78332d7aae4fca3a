{{- range list
  (dict "kind" "HTTPRoute" "key" "httpRoute" "port" .Values.service.port)
  (dict "kind" "GRPCRoute" "key" "grpcRoute" "port" .Values.service.grpcPort)
}}
{{- $route := get $.Values .key }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail (printf "%s.enabled needs %s.parentRefs, such as [{name: my-gateway}]" .key .key) }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: {{ .kind }}
metadata: {{- include "service.metadata" (dict "root" $ "annotations" $route.annotations) | nindent 2 }}
spec:
  parentRefs: {{- toYaml $route.parentRefs | nindent 4 }}
  {{- with $route.hostnames }}
  hostnames: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - backendRefs:
        - name: {{ include "service.fullname" $ | quote }}
          port: {{ int .port }}
      {{- with $route.matches }}
      matches: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
