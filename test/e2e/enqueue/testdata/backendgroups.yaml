apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendgroups.mesh.example.com
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: BackendGroup, plural: backendgroups}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                mesh: {type: string}
                description: {type: string}
                services:
                  type: array
                  items: {type: string}
