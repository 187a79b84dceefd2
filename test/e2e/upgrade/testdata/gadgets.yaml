apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, properties: {ready: {type: boolean}}}
          spec:
            type: object
            x-kubernetes-validations:
            - {rule: "!has(self.paused) || !has(self.version) || self.version == oldSelf.version", message: the version cannot be changed while paused}
            properties:
              paused: {type: boolean}
              version: {type: string}
              size: {type: integer, default: 1}
              color: {type: string}
              note: {type: string, nullable: true}
              retries: {type: integer, nullable: true, default: 3}
              tls: {type: object, properties: {enabled: {type: boolean}, secret: {type: string}}}
              backup: {type: object, properties: {schedule: {type: string, default: daily}, keep: {type: integer}}}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
              steps: {type: array, items: {type: object, properties: {run: {type: string}, retries: {type: integer, default: 3}}}}
              limits: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
              settings: {type: object, additionalProperties: {type: string}}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name, zone]
                items:
                  type: object
                  required: [name]
                  properties: {name: {type: string}, zone: {type: string, default: any}, count: {type: integer, default: 1}}
              source:
                type: object
                properties: {git: {type: string}, image: {type: string}}
                x-kubernetes-validations: [{rule: "!(has(self.git) && has(self.image))", message: choose one source}]
              class:
                type: string
                default: standard
                x-kubernetes-validations: [{rule: self == oldSelf}]
