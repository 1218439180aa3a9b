# The notifier. Two, so that the loss of a node is told too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackfirst-notify
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: notify }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: notify }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: notify }
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: notify }
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: notify
          image: ackfirst
          args: [notify, --host, 0.0.0.0, --metrics-port, "9100"]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-notify, optional: true }
          ports:
            - { name: metrics, containerPort: 9100 }
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5, failureThreshold: 6 }
          resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 256Mi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ackfirst-notify
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: notify }
