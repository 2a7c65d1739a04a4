# Retention reads the whole index and lists the whole bucket, so it runs here, apart from the collectors.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: prune
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          serviceAccountName: collector
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: prune
              image: triton-trace
              args: [prune, --index=$(INDEX), --blobs=$(BLOBS), --max-age=$(MAX_AGE)]
              env:
                - { name: TRITON_TRACE_DIR, value: /tmp/triton-trace }
              envFrom:
                - configMapRef: { name: triton-trace }
                - secretRef: { name: triton-trace }
              resources:
                requests: { cpu: 500m, memory: 256Mi }
                limits: { memory: 2Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: scratch, mountPath: /tmp }
          volumes:
            - { name: scratch, emptyDir: {} }
