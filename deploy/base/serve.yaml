# The ingress: the only role that is reached from outside.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackfirst-serve
  labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
    spec:
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: serve
          image: ackfirst
          args: [serve, --host, 0.0.0.0, --port, "8000", --metrics-port, "9100"]
          envFrom:
            - secretRef: { name: ackfirst }
            - secretRef: { name: ackfirst-serve, optional: true }
          ports:
            - { name: http, containerPort: 8000 }
            - { name: metrics, containerPort: 9100 }
          startupProbe: { httpGet: { path: /healthz, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          # Proxies hear of a stopping pod late, so it goes on answering for a while.
          lifecycle: { preStop: { exec: { command: [sleep, "10"] } } }
          resources: { requests: { cpu: 500m, memory: 256Mi }, limits: { memory: 768Mi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata:
  name: ackfirst-serve
spec:
  selector: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ackfirst-serve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: ackfirst, app.kubernetes.io/component: serve }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: ackfirst
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 32m # at least the largest max_body
    nginx.ingress.kubernetes.io/enable-access-log: "false" # a query may hold a sender's token
spec:
  tls: [{ hosts: [hooks.example.com], secretName: ackfirst-tls }]
  rules:
    - host: hooks.example.com
      http:
        paths:
          - path: /hooks
            pathType: Prefix
            backend: { service: { name: ackfirst-serve, port: { name: http } } }
