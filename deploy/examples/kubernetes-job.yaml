# A traced training job. Its image has triton-trace installed, and its namespace a secret with the write token.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train
          # The pod ends with this command, so `run` must be the one to deliver the last records.
          command: [triton-trace, run, --no-replay, --, python, train.py]
          env:
            - { name: TRITON_TRACE_ENDPOINT, value: "http://collector.triton-trace.svc:4318" }
            - name: TRITON_TRACE_TOKEN
              valueFrom:
                secretKeyRef: { name: triton-trace, key: TRITON_TRACE_WRITE_TOKEN }
            - name: TRITON_TRACE_JOB
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/job-name']" }
          resources:
            limits: { nvidia.com/gpu: 1 }
