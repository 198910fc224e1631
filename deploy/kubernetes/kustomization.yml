# kubectl create secret generic streamfuse --from-file=password=FILE
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yml, service.yml, disruption-budget.yml]
labels:
  - pairs: {app.kubernetes.io/name: streamfuse}
images:
  - {name: streamfuse, newName: registry.example.com/streamfuse, newTag: 0.1.0}
configMapGenerator:
  - {name: streamfuse, files: [streamfuse.toml]}
