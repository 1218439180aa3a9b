apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [workers.yaml]
patches:
  # Or each apply would undo the scaling.
  - target: { kind: Deployment, name: ackfirst-work }
    patch: |
      - { op: remove, path: /spec/replicas }
