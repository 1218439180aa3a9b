# A Job cannot be changed, so delete it before applying another image. It deletes itself after ten minutes.
apiVersion: batch/v1
kind: Job
metadata:
  name: ackfirst-migrate
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: migrate }
spec:
  backoffLimit: 6
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: migrate }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: migrate
          image: ackfirst
          args: [migrate]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-migrate, optional: true }
          resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 256Mi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
