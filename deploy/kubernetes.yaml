# Three nodes on a PostgreSQL of your own. README.md has the steps, and makes the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
    spec:
      # Service links would add variables named MUSTER_*, which is where Muster's own settings are.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # A node exits once its open sends are answered. This is longer than the default deadline of 15 min.
      terminationGracePeriodSeconds: 960
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: muster
      containers:
        - name: muster
          image: registry.example/muster:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:7420
            # Callers must use this name, since Muster refuses a Host that it does not know.
            - --public-url=http://muster.$(NAMESPACE).svc:7420
          envFrom:
            - secretRef:
                name: muster
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # Named, so that a pod without it does not start, and cannot fall back on SQLite.
            - name: MUSTER_DATABASE
              valueFrom:
                secretKeyRef:
                  name: muster
                  key: MUSTER_DATABASE
            - name: MUSTER_CLUSTER_KEY
              valueFrom:
                secretKeyRef:
                  name: muster
                  key: MUSTER_CLUSTER_KEY
          ports:
            - name: http
              containerPort: 7420
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart does not bring a database back.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Requests still arrive until every proxy has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/muster
      volumes:
        # Nothing here needs to outlive the pod.
        - name: data
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
---
apiVersion: v1
kind: Service
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
spec:
  selector:
    app.kubernetes.io/name: muster
  ports:
    - name: http
      port: 7420
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
spec:
  maxUnavailable: 1
  # Without the database every pod is unready, which must not hold up a machine's maintenance.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
