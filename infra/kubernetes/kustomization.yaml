apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# cluster-autoscaler's namespace, where its ConfigMap is.
namespace: kube-system
resources:
  - rbac.yaml
  - deployment.yaml
images:
  - name: vm-janitor
    # Where you pushed the image that the Containerfile builds.
    newName: registry.example/vm-janitor
    newTag: 0.2.0
