apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scrape.yaml]
configMapGenerator:
  - name: ackfirst-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: { grafana_dashboard: "1" } # what Grafana's sidecar looks for
