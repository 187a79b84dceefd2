# Bind this to the operator's ServiceAccount with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: database-operator
rules:
  - apiGroups: [example.com]
    resources: [databases]
    verbs: [get, list, watch, patch] # patch: for the finalizer
  - apiGroups: [example.com]
    resources: [databases/status]
    verbs: [patch]
  - apiGroups: [example.com]
    resources: [databases/finalizers] # for blockOwnerDeletion
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets, serviceaccounts, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims] # for GrowClaims
    verbs: [list, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions] # for GrowClaims
    verbs: [get]
  - apiGroups: [""]
    resources: [pods] # for GrowClaims and ReplaceNext
    verbs: [list, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["system:auth-delegator"]
    verbs: [bind]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
