# Bind this to the operator's ServiceAccount. With -namespace, a RoleBinding is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: website-operator
rules:
  - apiGroups: [example.com]
    resources: [websites]
    verbs: [get, list, watch]
  - apiGroups: [example.com]
    resources: [websites/status]
    verbs: [patch]
  - apiGroups: [example.com]
    resources: [websites/finalizers] # for blockOwnerDeletion
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
