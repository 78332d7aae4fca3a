{{- if eq (int .Values.service.port) (int .Values.service.grpcPort) }}
{{- fail "service.port and service.grpcPort are the same: change one (either carries both protocols)" }}
{{- end }}
{{- $tls := not (empty .Values.tls.secretName) }}
{{- $grpc := ternary "https" .Values.service.grpcAppProtocol $tls -}}
apiVersion: v1
kind: Service
metadata: {{- include "service.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "service.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.service.port }}
      targetPort: http
      appProtocol: {{ ternary "https" "http" $tls }}
    - name: grpc
      port: {{ int .Values.service.grpcPort }}
      targetPort: http
      appProtocol: {{ quote $grpc }}
    {{- $taken := dict (toString (int .Values.service.port)) "service.port" (toString (int .Values.service.grpcPort)) "service.grpcPort" }}
    {{- range $name, $listener := .Values.listeners }}
    {{- $port := $listener.servicePort | default $listener.port | int | toString }}
    {{- with get $taken $port }}{{ fail (printf "the Service's port %s is taken by %s: set listeners.%s.servicePort" $port . $name) }}{{ end }}
    {{- $_ := set $taken $port (print "listeners." $name) }}
    - name: {{ quote $name }}
      port: {{ $port }}
      targetPort: {{ quote $name }}
      appProtocol: {{ $listener.appProtocol | default "tcp" | quote }}
    {{- end }}
---
# Apart from the main Service, so that a load balancer never publishes the admin port.
apiVersion: v1
kind: Service
metadata: {{- include "service.metadata" (dict "root" . "suffix" "-admin" "component" "admin") | nindent 2 }}
spec:
  selector: {{- include "service.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: {{ int .Values.ports.admin }}
      targetPort: admin
      appProtocol: http
{{- if .Values.service.headless }}
---
apiVersion: v1
kind: Service
metadata: {{- include "service.metadata" (dict "root" . "suffix" "-headless") | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "service.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int .Values.ports.http }}
      targetPort: http
      appProtocol: {{ quote $grpc }}
    {{- range $name, $listener := .Values.listeners }}
    - name: {{ quote $name }}
      port: {{ int $listener.port }}
      targetPort: {{ quote $name }}
      appProtocol: {{ $listener.appProtocol | default "tcp" | quote }}
    {{- end }}
{{- end }}
