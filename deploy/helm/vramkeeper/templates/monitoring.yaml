{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "vramkeeper.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "vramkeeper.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec:
  # Gives job="vramkeeper", which the alerts expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "vramkeeper.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "vramkeeper.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "vramkeeper.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
