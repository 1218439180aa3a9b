# The workers. Size the resources for your handlers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackfirst-work
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: work }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: work }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: work }
    spec:
      terminationGracePeriodSeconds: 150 # drain in [worker], and 30 s more
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: work }
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: work
          image: ackfirst
          args: [work, --host, 0.0.0.0, --metrics-port, "9100"]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-work, optional: true }
          ports:
            - { name: metrics, containerPort: 9100 }
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          # Patient, because a handler in C code can hold up the answer, and a restart would repeat its step.
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5, failureThreshold: 30 }
          resources: { requests: { cpu: 250m, memory: 256Mi }, limits: { memory: 1Gi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ackfirst-work
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: work }
