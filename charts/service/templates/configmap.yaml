apiVersion: v1
kind: ConfigMap
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
data: {{- dict "bosun.toml" (include "service.file" .Values.config) | toYaml | nindent 2 }}
