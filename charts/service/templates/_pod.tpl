{{/* What the serving, migration and test pods share. */}}

{{/* The part of a pod's spec that says where and as whom it runs. */}}
{{- define "service.pod" -}}
# Service links would put variables such as APP_PORT=tcp://... among the service's settings.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key, $value := pick .Values "imagePullSecrets" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- include "service.textMap" . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Helpers go to the same kind of node, but rules between pods are for the servers alone. */}}
{{- define "service.helperPod" -}}
restartPolicy: Never
{{ include "service.pod" . }}
{{- with .Values.affinity.nodeAffinity }}
affinity:
  nodeAffinity: {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

{{- define "service.container" -}}
image: {{ include "service.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* A pod is Guaranteed when its requests equal its limits, for memory as well as CPU. */}}
{{- define "service.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- with .Values.dedicatedCores -}}
  {{- $memory := dig "limits" "memory" nil $resources | default (dig "requests" "memory" nil $resources) -}}
  {{- if not $memory }}{{ fail "dedicatedCores needs resources.limits.memory: a pod without it is not Guaranteed" }}{{ end -}}
  {{- $whole := dict "cpu" (include "service.text" .) "memory" $memory -}}
  {{- $resources = mergeOverwrite $resources (dict "requests" $whole "limits" $whole) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end }}

{{/* The service's settings and files. Takes root, resources and serving. */}}
{{- define "service.configured" -}}
{{- $v := .root.Values -}}
resources: {{- toYaml .resources | nindent 2 }}
env: {{- include "service.env" . | nindent 2 }}
{{- with $v.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  # Whole folders: the kubelet never updates a file mounted by subPath.
  - {name: bosun-config, mountPath: /etc/bosun/config, readOnly: true}
  {{- if and .serving $v.tls.secretName }}
  - {name: bosun-tls, mountPath: /etc/bosun/tls, readOnly: true}
  {{- end }}
  {{- $paths := list }}
  {{- range $v.volumeMounts }}
  {{- $paths = append $paths .mountPath }}
  - {{ toJson . }}
  {{- end }}
  {{- if not (has "/tmp" $paths) }}
  - {name: bosun-tmp, mountPath: /tmp}
  {{- end }}
{{- end }}

{{/* The volumes behind those mounts. Takes root and serving. */}}
{{- define "service.volumes" -}}
- name: bosun-config
  configMap:
    name: {{ print (include "service.fullname" .root) (ternary "" "-migrate" .serving) | quote }}
- name: bosun-tmp
  emptyDir: {sizeLimit: 64Mi}
{{- if and .serving .root.Values.tls.secretName }}
- name: bosun-tls
  secret:
    secretName: {{ .root.Values.tls.secretName | quote }}
{{- end }}
{{- with .root.Values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
