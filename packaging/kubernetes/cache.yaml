# One cache, at ebb-cache:6379, which evicts when it is full and starts empty.
# It needs a secret:  kubectl create secret generic ebb --from-literal=password="$(openssl rand -hex 32)"
apiVersion: v1
kind: Service
metadata:
  name: ebb-cache
spec:
  selector: {app: ebb-cache}
  ports:
    - {name: redis, port: 6379}
    - {name: http, port: 8379}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ebb-cache
spec:
  replicas: 1
  # Two behind one service would each hold other values for the same keys.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ebb-cache}
  template:
    metadata:
      labels: {app: ebb-cache}
    spec:
      # There is nothing to save.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ebb
          image: ebb:0.2.0
          env:
            - {name: EBB_REQUIREPASS_FILE, value: /run/secrets/ebb/password}
            - {name: EBB_HTTP_PORT, value: "8379"}
            # Of the memory limit below. The rest is for the kernel's socket buffers and the page cache.
            - {name: EBB_MAXMEMORY, value: 85%}
            - {name: EBB_MAXMEMORY_POLICY, value: allkeys-adaptive}
            - {name: EBB_SAVE, value: ""}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: http, containerPort: 8379}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          # /healthz also fails while data loads, so this allows five minutes for that.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            failureThreshold: 30
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: password, mountPath: /run/secrets/ebb, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: password
          secret: {secretName: ebb}
        - name: data
          emptyDir: {}
