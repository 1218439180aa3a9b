# Scales on Postgres, not on RabbitMQ: a queue's depth leaves out running jobs, so busy workers would look idle.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ackfirst-work
spec:
  scaleTargetRef: { name: ackfirst-work }
  minReplicaCount: 2
  maxReplicaCount: 4 # Each may open 16 connections to Postgres. Count them before you raise this.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
  triggers:
    - type: postgresql
      authenticationRef: { name: ackfirst-postgres }
      metadata:
        targetQueryValue: "8" # the consumers' concurrency
        # The jobs that run or could, of the busiest consumer: each has its own slots in every worker.
        query: |
          SELECT coalesce(max(jobs), 0) FROM (
              SELECT count(*) AS jobs FROM (
                  SELECT consumer FROM gateway.jobs WHERE lease_until IS NOT NULL
                  UNION ALL
                  (SELECT consumer FROM gateway.jobs
                   WHERE state = 'waiting' AND admitted AND due_at <= now()
                     AND consumer NOT IN (SELECT consumer FROM gateway.pauses)
                   LIMIT 100000)
              ) AS work GROUP BY consumer
          ) AS consumers
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: ackfirst-postgres
spec:
  secretTargetRef:
    - { parameter: connection, name: ackfirst, key: GATEWAY_DATABASE_URL }
