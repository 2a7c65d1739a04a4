# Replays what jobs left undone. It needs no GPU. Run one such Deployment for each Triton build in use.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: replay
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: replay }
  template:
    metadata:
      labels: { app.kubernetes.io/name: triton-trace, app.kubernetes.io/component: replay }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: replay
          image: triton-trace-replay
          args: [replay, --follow]
          env:
            - { name: HOME, value: /tmp }
            - { name: TRITON_TRACE_DIR, value: /tmp/triton-trace }
            - { name: TRITON_TRACE_ENDPOINT, value: "http://collector:4318" }
            # The token alone: a process that compiles other people's IR gets no key to the store.
            - name: TRITON_TRACE_TOKEN
              valueFrom:
                secretKeyRef: { name: triton-trace, key: TRITON_TRACE_TOKEN }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 10Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
