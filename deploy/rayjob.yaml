# One run on a Ray cluster of its own, for KubeRay 1.6 or later. Change the image and the bucket, then:
#   kubectl create secret generic stratsim-s3 \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: stratsim
spec:
  # With --resume, a retry carries on where the last attempt stopped.
  entrypoint: >-
    stratsim run hiring --agents 10000000000 --resume --out 's3://my-bucket/runs/hiring?region=us-east-1'
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  submitterPodTemplate:
    metadata:
      labels: &labels
        app: stratsim
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: submitter
          image: &image stratsim:0.1.0
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # the operator makes a random token and gives it to every pod
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # the head runs the driver and takes no units of work
        object-store-memory: "1073741824"
      template:
        metadata:
          labels: *labels
        spec:
          automountServiceAccountToken: false
          containers:
            - name: head
              image: *image
              securityContext: *unprivileged
              envFrom: &credentials
                - secretRef: { name: stratsim-s3 }
              resources:
                requests: { cpu: "2", memory: 8Gi }
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 0
        maxReplicas: 1000
        rayStartParams:
          object-store-memory: "1073741824"
        template:
          metadata:
            labels: *labels
          spec:
            automountServiceAccountToken: false
            containers:
              - name: worker
                image: *image
                securityContext: *unprivileged
                envFrom: *credentials
                resources: # 1 GiB for each core, and 2 for Ray
                  requests: { cpu: "8", memory: 10Gi }
                  limits: { cpu: "8", memory: 10Gi }
---
# The pods accept connections from each other, and from the operator on the Jobs API. From nobody else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stratsim
spec:
  podSelector:
    matchLabels: { app: stratsim }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: stratsim }
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: { app.kubernetes.io/component: kuberay-operator }
      ports:
        - { protocol: TCP, port: 8265 }
