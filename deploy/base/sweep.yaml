# The sweeper, and a sweep from cron that stands in whenever it is down or scaled to zero.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackfirst-sweep
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: sweep }
spec:
  replicas: 1
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: sweep }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: sweep }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: sweep
          image: ackfirst
          args: [sweep, --host, 0.0.0.0, --metrics-port, "9100"]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-sweep, optional: true }
          ports:
            - { name: metrics, containerPort: 9100 }
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5, failureThreshold: 6 }
          resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 1Gi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ackfirst-sweep-once
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: sweep-once }
spec:
  schedule: "*/2 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 120
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 1500 # so that a run that hangs cannot block the later ones
      template:
        metadata:
          labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: sweep-once }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
          volumes: [{ name: tmp, emptyDir: {} }]
          containers:
            - name: sweep-once
              image: ackfirst
              args: [sweep, --once]
              envFrom:
                - secretRef: { name: ackfirst }
                - secretRef: { name: ackfirst-sweep-once, optional: true }
              resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 1Gi } }
              volumeMounts: [{ name: tmp, mountPath: /tmp }]
              securityContext:
                { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
