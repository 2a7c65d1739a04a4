apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
  template:
    metadata:
      labels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
    spec:
      serviceAccountName: collector
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
      containers:
        - name: collector
          image: triton-trace
          args:
            - serve
            - --host=0.0.0.0
            - --index=$(INDEX)
            - --blobs=$(BLOBS)
            - --public-url=$(PUBLIC_URL)
          env:
            - { name: TRITON_TRACE_DIR, value: /tmp/triton-trace }
          envFrom:
            - configMapRef: { name: triton-trace }
            - secretRef: { name: triton-trace }
          ports:
            - { name: http, containerPort: 4318 }
            - { name: grpc, containerPort: 4317 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: { port: http }
            initialDelaySeconds: 60
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
---
# Annotate it with a cloud role to reach the bucket without keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: collector
---
apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
  ports:
    - { name: http, port: 4318, targetPort: http }
    - { name: grpc, port: 4317, targetPort: grpc }
---
# Its name resolves to every collector, which is how Prometheus finds them.
apiVersion: v1
kind: Service
metadata:
  name: collectors
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
  ports:
    - { name: http, port: 4318, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: collector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: collector }
