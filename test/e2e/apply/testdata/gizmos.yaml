apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gizmos.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gizmos, kind: Gizmo}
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
            x-kubernetes-validations: [{rule: "!(has(self.url) && has(self.host))", message: set one of url and host}]
            properties:
              size: {type: integer, default: 1}
              url: {type: string}
              host: {type: string}
              note: {type: string}
              tls: {type: object, properties: {enabled: {type: boolean}}}
              storage: {type: object, properties: {class: {type: string, default: standard}}}
              backup: {type: object, required: [bucket], properties: {bucket: {type: string}}}
              proxy: {type: object, nullable: true, properties: {url: {type: string}}}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
              limits: {type: object, additionalProperties: {type: string}}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              engine: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: Value is immutable}]}
              region: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
              zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: cannot be modified once set}]}
              version: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: no downgrades}]}
