apiVersion: v1
kind: Namespace
metadata:
  name: soak
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: installed
data:
  value: original
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.soak.example.com
spec:
  group: soak.example.com
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
