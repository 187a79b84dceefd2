# Leader election needs this in its namespace, besides the controllers' own rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: website-leader-election
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
