apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualnodes.mesh.example.com
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: VirtualNode, plural: virtualnodes}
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
                backendGroups:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      namespace: {type: string}
                      name: {type: string}
