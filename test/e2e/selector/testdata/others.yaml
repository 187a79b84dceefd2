# One object of every other kind that a new server has none of.
- {apiVersion: v1, kind: PodTemplate, template: &template {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}
- {apiVersion: apps/v1, kind: Deployment, spec: &workload {selector: {matchLabels: {a: b}}, template: *template}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
- {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
- {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {}}
- apiVersion: batch/v1
  kind: CronJob
  spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {containers: [{name: c, image: i}], restartPolicy: Never}}}}}
- {apiVersion: v1, kind: ConfigMap}
- {apiVersion: v1, kind: Endpoints}
- {apiVersion: v1, kind: LimitRange}
- {apiVersion: v1, kind: ResourceQuota}
- {apiVersion: v1, kind: ServiceAccount}
- {apiVersion: v1, kind: PersistentVolume, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'a,b=c\'}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/c}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: h}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver}
- {apiVersion: storage.k8s.io/v1, kind: CSINode}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: s}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/p}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: a, nodeName: node-a, source: {persistentVolumeName: v}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: d, parameters: {a: b}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [none]}]}
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: none, validationActions: [Audit]}}
