# Headless, so that Prometheus finds each pod, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: streamfuse
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamfuse}
  ports:
    - {name: http, port: 9480, targetPort: http}
