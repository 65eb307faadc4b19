apiVersion: v1
kind: ServiceAccount
metadata:
  name: vm-janitor-agent
  namespace: kube-system
---
# Made here, since a right to create Leases cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: vm-janitor-agent
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vm-janitor-agent
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vm-janitor-agent]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vm-janitor-agent
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vm-janitor-agent
subjects:
  - kind: ServiceAccount
    name: vm-janitor-agent
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vm-janitor-agent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vm-janitor-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vm-janitor-agent
subjects:
  - kind: ServiceAccount
    name: vm-janitor-agent
    namespace: kube-system
