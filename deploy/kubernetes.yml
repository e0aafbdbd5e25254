# For 1,000 models, 50 readers and 100,000 predictions a second. docs/how-to/size-a-deployment.md has the reasoning.
# It needs your image, a Redis Cluster, and a secret named liveforest with LIVEFOREST_REDIS and LIVEFOREST_API_KEY.
apiVersion: v1
kind: ConfigMap
metadata:
  name: liveforest
data:
  LIVEFOREST_LOG_FORMAT: json
  LIVEFOREST_MAX_MODELS: "1000"
  LIVEFOREST_CHECKPOINT_INTERVAL_S: "1800"
---
apiVersion: v1
kind: Service
metadata:
  name: liveforest
spec:
  selector: {app: liveforest, role: api}
  ports:
    - {name: http, port: 8000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: liveforest-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: liveforest, role: api}
---
# Each pod reads the feed once, and its five processes share one copy of the models.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: liveforest-api
spec:
  replicas: 10
  selector:
    matchLabels: {app: liveforest, role: api}
  template:
    metadata:
      labels: {app: liveforest, role: api}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: api
          image: liveforest:0.1.0
          command: [liveforest, serve, --no-workers, --processes, "5"]
          envFrom:
            - configMapRef: {name: liveforest}
            - secretRef: {name: liveforest}
          resources:
            requests: {cpu: "5", memory: 48Gi}
            limits: {memory: 48Gi}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          lifecycle:
            preStop: # so that the service has stopped sending requests
              exec: {command: [sleep, "5"]}
---
# For vectors. With images, give them the cores that the backbone needs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: liveforest-extractor
spec:
  replicas: 2
  selector:
    matchLabels: {app: liveforest, role: extractor}
  template:
    metadata:
      labels: {app: liveforest, role: extractor}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: extractor
          image: liveforest:0.1.0
          command: [liveforest, worker, extractor]
          envFrom:
            - configMapRef: {name: liveforest}
            - secretRef: {name: liveforest}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          env:
            - {name: LIVEFOREST_HEALTH_PORT, value: "8001"}
          readinessProbe: # It listens on loopback, and fails while the store is down, which no restart mends.
            exec:
              command: [python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8001', timeout=5)"]
            timeoutSeconds: 10
---
# Any three have room for all the models.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: liveforest-learner
spec:
  replicas: 4
  selector:
    matchLabels: {app: liveforest, role: learner}
  template:
    metadata:
      labels: {app: liveforest, role: learner}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: learner
          image: liveforest:0.1.0
          command: [liveforest, worker, learner]
          envFrom:
            - configMapRef: {name: liveforest}
            - secretRef: {name: liveforest}
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {memory: 16Gi}
          env:
            - {name: LIVEFOREST_HEALTH_PORT, value: "8001"}
          readinessProbe: # It listens on loopback, and fails while the store is down, which no restart mends.
            exec:
              command: [python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8001', timeout=5)"]
            timeoutSeconds: 10
---
# Each runs one round at a time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: liveforest-tuner
spec:
  replicas: 2
  selector:
    matchLabels: {app: liveforest, role: tuner}
  template:
    metadata:
      labels: {app: liveforest, role: tuner}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: tuner
          image: liveforest:0.1.0
          command: [liveforest, worker, tuner]
          envFrom:
            - configMapRef: {name: liveforest}
            - secretRef: {name: liveforest}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          env:
            - {name: LIVEFOREST_HEALTH_PORT, value: "8001"}
          readinessProbe: # It listens on loopback, and fails while the store is down, which no restart mends.
            exec:
              command: [python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8001', timeout=5)"]
            timeoutSeconds: 10
