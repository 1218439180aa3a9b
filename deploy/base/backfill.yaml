# Fetches what Stripe never delivered. The last hour is left to Stripe's own deliveries.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ackfirst-backfill
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: backfill }
spec:
  suspend: true # until gateway.toml has [sources.stripe] with an api_key
  schedule: "17 */6 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 120
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3600 # so that a run that hangs cannot block the later ones
      template:
        metadata:
          labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: backfill }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
          volumes: [{ name: tmp, emptyDir: {} }]
          containers:
            - name: backfill
              image: ackfirst
              args: [backfill, stripe, --since, 1d, --until, 1h]
              envFrom:
                - secretRef: { name: ackfirst }
                - secretRef: { name: ackfirst-backfill, optional: true }
              resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 512Mi } }
              volumeMounts: [{ name: tmp, mountPath: /tmp }]
              securityContext:
                { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
