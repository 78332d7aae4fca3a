# Switches on every object and fills every list, so that the schemas see all the chart can write.
image: {repository: registry.example:5000/team/orders, tag: 1234567}
imagePullSecrets: [{name: registry}]
dedicatedCores: 2
threads: {model: reuseport, io: auto, pools: {hash: {threads: 2}}}
config: {log_filter: debug, app: {greeting: Ahoy}}
env:
  - {name: APP_LIMIT, value: 4194304}
  - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: database, key: url}}}
envFrom: [{secretRef: {name: extra}}]
tls: {secretName: orders-tls, clientAuth: required}
service: {type: LoadBalancer, headless: true, annotations: {example.com/idle: 3600000}}
serviceAccount: {annotations: {example.com/role: orders}}
migration: {enabled: true}
podDisruptionBudget: {minAvailable: 50%}
autoscaling:
  enabled: true
  targetMemoryUtilizationPercentage: 80
  metrics:
    - type: Pods
      pods: {metric: {name: queue}, target: {type: AverageValue, averageValue: "30"}}
  behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
ingress:
  enabled: true
  className: nginx
  hosts:
    - host: "*.example.com"
    - {host: rpc.example.com, paths: [{path: /orders.v1.Greeter, port: grpc}]}
  tls: [{hosts: [rpc.example.com], secretName: edge}]
httpRoute:
  enabled: true
  parentRefs: [{name: edge}]
  hostnames: [orders.example.com]
  matches: [{path: {type: PathPrefix, value: /orders}}]
grpcRoute: {enabled: true, parentRefs: [{name: edge}]}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {team: monitoring}}}]
  egress: [{ports: [{port: 53, protocol: UDP}]}]
metrics:
  podMonitor: {enabled: true, labels: {release: prometheus}}
  alerts: {enabled: true}
  dashboard: {enabled: true}
labels: {cost-centre: 12345678}
podLabels: {canary: true}
annotations: {example.com/owner: "team: orders"}
podAnnotations: {example.com/note: "two\nlines"}
volumes: [{name: data, emptyDir: {medium: Memory}}]
volumeMounts: [{name: data, mountPath: /data}]
initContainers: [{name: warm, image: "warm:1"}]
nodeSelector: {generation: 7}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: fast, operator: Exists}]}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: orders}}}
tolerations: [{key: dedicated, operator: Exists}]
priorityClassName: high
