# The console shows payloads, so no Ingress leads to it: kubectl port-forward service/ackfirst-console 8001:80
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackfirst-console
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: console }
spec:
  replicas: 1
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: console }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: console }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: console
          image: ackfirst
          args: [console, --host, 0.0.0.0, --port, "8001", --metrics-port, "9100"]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-console, optional: true }
          ports:
            - { name: http, containerPort: 8001 }
            - { name: metrics, containerPort: 9100 }
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, timeoutSeconds: 5, failureThreshold: 6 }
          resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 512Mi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata:
  name: ackfirst-console
spec:
  selector: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: console }
  ports: [{ name: http, port: 80, targetPort: http }]
