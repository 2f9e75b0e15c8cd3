# A primary at ebb:6379 that keeps its data, and two replicas for reads at ebb-replicas:6379. Nothing fails over.
# It needs a secret:  kubectl create secret generic ebb --from-literal=password="$(openssl rand -hex 32)"
apiVersion: v1
kind: Service
metadata:
  name: ebb
spec:
  selector: {app: ebb, role: primary}
  ports:
    - {name: redis, port: 6379}
    - {name: http, port: 8379}
---
apiVersion: v1
kind: Service
metadata:
  name: ebb-replicas
spec:
  selector: {app: ebb, role: replica}
  ports:
    - {name: redis, port: 6379}
    - {name: http, port: 8379}
---
apiVersion: v1
kind: Service
metadata:
  name: ebb-pods
spec:
  clusterIP: None
  selector: {app: ebb}
  ports:
    - {name: redis, port: 6379}
    - {name: http, port: 8379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ebb-primary
spec:
  replicas: 1
  serviceName: ebb-pods
  selector:
    matchLabels: {app: ebb, role: primary}
  template:
    metadata:
      labels: {app: ebb, role: primary}
    spec:
      # For the replicas to catch up (shutdown-timeout, 10 s), and then for the last save.
      terminationGracePeriodSeconds: 120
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
            - {name: EBB_APPENDONLY, value: "yes"}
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
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ebb-replica
spec:
  replicas: 2
  serviceName: ebb-pods
  selector:
    matchLabels: {app: ebb, role: replica}
  template:
    metadata:
      labels: {app: ebb, role: replica}
    spec:
      # For the last save, from which it can go on without a full sync.
      terminationGracePeriodSeconds: 120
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
            - {name: EBB_REPLICAOF, value: ebb 6379}
            - {name: EBB_MASTERAUTH_FILE, value: /run/secrets/ebb/password}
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
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
