# The least that the server accepts of each kind, apart from a name.
- apiVersion: v1
  kind: Pod
  spec: {containers: [{name: main, image: web}]}
- apiVersion: v1
  kind: Event
  involvedObject: {kind: Pod, namespace: default, name: web}
- apiVersion: v1
  kind: Node
- apiVersion: v1
  kind: Namespace
- apiVersion: v1
  kind: Service
  spec: {ports: [{port: 80}]}
- apiVersion: v1
  kind: ServiceAccount
- apiVersion: v1
  kind: Secret
  stringData: {key: value}
- apiVersion: v1
  kind: ConfigMap
  data: {key: value}
- apiVersion: v1
  kind: PersistentVolume
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: example.com, volumeHandle: one}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: v1
  kind: ResourceQuota
- apiVersion: apps/v1
  kind: Deployment
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}}
- apiVersion: apps/v1
  kind: ReplicaSet
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}}
- apiVersion: apps/v1
  kind: StatefulSet
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}}
- apiVersion: apps/v1
  kind: DaemonSet
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}}
- apiVersion: batch/v1
  kind: Job
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: web}]}}}
- apiVersion: batch/v1
  kind: CronJob
  spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: web}]}}}}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  provisioner: example.com/disk
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  spec: {drivers: []}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  spec: {driver: example.com, nodeName: every-kind, pool: {name: one, generation: 1, resourceSliceCount: 1}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: none}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: none}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  spec: {podSelector: {}}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  addressType: IPv4
- apiVersion: coordination.k8s.io/v1
  kind: Lease
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  spec: {minAvailable: 1}
