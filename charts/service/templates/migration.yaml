{{- $migration := .Values.migration }}
{{- if $migration.enabled }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $object := dict "root" . "suffix" "-migrate" "component" "migration" }}
{{- $container := dict "root" . "serving" false "resources" (.Values.resources | default dict) }}
{{- $supplied := ternary "default" (include "service.accountName" .) .Values.serviceAccount.create -}}
# A hook runs before the release's own ConfigMap is made or updated, so it has a copy.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "service.metadata" (merge (dict "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) $object) | nindent 2 }}
data: {{- dict "bosun.toml" (include "service.file" .Values.config) | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "service.metadata" (merge (dict "annotations" $hook) $object) | nindent 2 }}
spec:
  backoffLimit: {{ int $migration.backoffLimit }}
  activeDeadlineSeconds: {{ int $migration.activeDeadlineSeconds }}
  template:
    metadata:
      labels: {{- include "service.labels" (merge (dict "labels" .Values.podLabels) $object) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "service.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "service.helperPod" . | nindent 6 }}
      serviceAccountName: {{ $migration.serviceAccountName | default $supplied | quote }}
      automountServiceAccountToken: {{ .Values.serviceAccount.automount }}
      {{- with .Values.initContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: migrate
          args: {{ toJson $migration.args }}
          {{- include "service.container" . | nindent 10 }}
          {{- include "service.configured" $container | nindent 10 }}
      volumes: {{- include "service.volumes" $container | nindent 8 }}
{{- end }}
