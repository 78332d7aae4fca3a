{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- if not $ingress.hosts }}
{{- fail "ingress.enabled needs ingress.hosts, such as [{host: orders.example.com}]" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "service.metadata" (dict "root" . "annotations" $ingress.annotations) | nindent 2 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ .host | default "" | quote }}
      http:
        paths:
          {{- range .paths | default (list dict) }}
          - path: {{ .path | default "/" | quote }}
            pathType: {{ .pathType | default "Prefix" }}
            backend:
              service:
                name: {{ include "service.fullname" $ | quote }}
                port: {name: {{ .port | default "http" }}}
          {{- end }}
    {{- end }}
{{- end }}
