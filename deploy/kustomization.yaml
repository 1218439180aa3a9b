# Set your image and your host here, then: kubectl apply -k deploy. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackfirst
resources: [base]

images:
  - { name: ackfirst, newName: ackfirst, newTag: 0.1.0 }

patches:
  - target: { kind: Ingress }
    patch: |
      - { op: replace, path: /spec/rules/0/host, value: hooks.example.com }
      - { op: replace, path: /spec/tls/0/hosts/0, value: hooks.example.com }

# Each needs its operator in the cluster.
# components:
#   - keda        # scales the workers on the backlog
#   - monitoring  # the Prometheus Operator scrapes every role, and Grafana gets the dashboard
