# State lives in Kafka, so pods need neither disks nor stable names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamfuse
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamfuse}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamfuse}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9480"}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would turn the Service into STREAMFUSE_* variables, which are read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamfuse
          image: streamfuse
          args: [run, --config, /etc/streamfuse/streamfuse.toml]
          env:
            - {name: STREAMFUSE_SECURITY__SASL__PASSWORD_FILE, value: /run/secrets/streamfuse/password}
          ports:
            - {name: http, containerPort: 9480}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamfuse, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/streamfuse, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streamfuse}}
        - {name: secrets, secret: {secretName: streamfuse, defaultMode: 288}} # 0440
        - {name: scratch, emptyDir: {}}
