# Holds the corpus, the runs and the model cache. It has its own file so that deleting the job leaves it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: subtone
spec:
  # If the default class is not a shared POSIX file system with flock, name one with storageClassName.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
