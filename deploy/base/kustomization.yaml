apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, serve.yaml, work.yaml, sweep.yaml, notify.yaml, console.yaml, backfill.yaml]
