# An idle pod on the volume, to copy a corpus in and to query runs before, during and after a job.
apiVersion: v1
kind: Pod
metadata:
  name: subtone-shell
spec:
  securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
  terminationGracePeriodSeconds: 1
  containers:
    - name: shell
      image: registry.example.com/subtone:cuda
      command: [sleep, infinity]
      resources:
        requests: {cpu: 100m, memory: 256Mi}
      volumeMounts:
        - {name: shared, mountPath: /shared}
  volumes:
    - name: shared
      persistentVolumeClaim: {claimName: subtone}
