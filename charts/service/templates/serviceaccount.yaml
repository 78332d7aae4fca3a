{{- if .Values.serviceAccount.create }}
{{- $metadata := include "service.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- set $metadata "name" (include "service.accountName" .) | toYaml | nindent 2 }}
automountServiceAccountToken: {{ .Values.serviceAccount.automount }}
{{- end }}
