apiVersion: kubernetes.m.crossplane.io/v1alpha1
kind: Object
metadata:
  name: migrate
  namespace: default
spec:
  readiness:
    policy: DeriveFromObject
  forProvider:
    manifest:
      apiVersion: batch/v1
      kind: Job
      metadata:
        namespace: default
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: migrate
                image: busybox:1.37
                command: [echo, migrated]
