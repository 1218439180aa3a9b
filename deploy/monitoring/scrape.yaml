# The rules and the dashboard expect the labels job="ackfirst" and role.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ackfirst
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst }
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], targetLabel: role }
