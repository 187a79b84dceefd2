# One valid object of each kind, with lists and maps for the random edits to work on.
- {apiVersion: v1, kind: ConfigMap, data: {a: one, b: two, c.yaml: three}}
- {apiVersion: v1, kind: Secret, data: {a: b25lMTIz, b: dHdvMTIz}}
- {apiVersion: v1, kind: ServiceAccount, automountServiceAccountToken: false, secrets: [{name: a}, {name: b}], imagePullSecrets: [{name: c}, {name: d}]}
- apiVersion: v1
  kind: Service
  spec:
    selector: {app: web, tier: front}
    publishNotReadyAddresses: false
    ports: [{name: dns-tcp, port: 53}, {name: dns-udp, port: 53, protocol: UDP}, {name: http, port: 80, targetPort: 8080}]
- {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- {apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce, ReadOnlyMany], capacity: {storage: 1Gi}, hostPath: {path: /data}, mountOptions: [ro, soft]}}
- {apiVersion: v1, kind: ResourceQuota, spec: {hard: {count/widgets.example.com: "100", requests.ephemeral-storage: 1000Mi}}}
- {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: "4"}}, {type: PersistentVolumeClaim, max: {storage: 9Gi}}]}}
- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: Node, spec: {unschedulable: true, taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoExecute}]}}
- apiVersion: v1
  kind: PodTemplate
  template: &template
    metadata: {labels: {app: web}, annotations: {note: one}}
    spec:
      nodeSelector: {disk: ssd, zone: a}
      hostNetwork: false
      tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]
      initContainers: [{name: first, image: one}, {name: second, image: two}]
      containers:
      - name: app
        image: app
        args: [a, b]
        env: [{name: A, value: one}, {name: B, value: ""}, {name: C, value: three}]
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        resources: {requests: {cpu: 100m}}
        volumeMounts: [{name: tmp, mountPath: /tmp}]
      - {name: proxy, image: proxy}
      volumes: [{name: tmp, emptyDir: {}}, {name: config, configMap: {name: config}}]
- {apiVersion: v1, kind: Pod, spec: {activeDeadlineSeconds: 900, containers: [{name: a, image: one}, {name: b, image: two}]}}
- {apiVersion: v1, kind: ReplicationController, spec: {replicas: 1, selector: {app: web}, template: *template}}
- {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, paused: false, strategy: {}, selector: &selector {matchLabels: {app: web}}, template: *template}}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 2, selector: *selector, template: *template}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: {minReadySeconds: 3, selector: *selector, template: *template}}
- apiVersion: apps/v1
  kind: StatefulSet
  spec:
    serviceName: web
    selector: *selector
    template: *template
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
- {apiVersion: batch/v1, kind: Job, spec: &job {parallelism: 2, suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: one}]}}}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: 0 0 1 1 *, suspend: true, jobTemplate: {spec: *job}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &rules [{apiGroups: [""], resources: [pods, nodes], verbs: [get, list]}, {apiGroups: [apps], resources: [deployments], verbs: [get]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *rules}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: &role {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: none}, subjects: [{kind: User, name: a}, {kind: Group, name: b}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: *role, subjects: [{kind: ServiceAccount, name: a, namespace: b}]}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 80}]}, {from: [{podSelector: *selector}]}]}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {ingressClassName: edge, defaultBackend: {service: {name: web, port: {number: 80}}}, tls: [{secretName: a}, {secretName: b}]}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/edge}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 1, selector: *selector}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec: {minReplicas: 1, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a, leaseDurationSeconds: 15, leaseTransitions: 0}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk, allowVolumeExpansion: true, mountOptions: [a, b]}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10, description: some, globalDefault: false}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  webhooks: # With no rules, these are never called.
  - {name: a.example.com, sideEffects: None, timeoutSeconds: 3, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: a}}}
  - {name: b.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: b, namespace: b}}}
- apiVersion: example.com/v1
  kind: Widget
  spec:
    size: 0
    color: red
    tags: [a, b, c]
    steps: [{run: a}, {run: b, retries: 1}]
    parts: [{name: a, count: 1, spare: false}, {name: b, count: 2}]
    limits: {a: one, b: two}
    values: {deep: {list: [a, b], empty: {}, flag: false}}
# These have defaults inside atomic values, and other values there that can be dropped.
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 80, endPort: 90}]}]}}
- apiVersion: v1
  kind: PodTemplate
  template:
    spec:
      containers:
      - name: a
        image: a
        env:
        - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: B, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi, containerName: a}}}
      volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: a, expirationSeconds: 3600}}, {serviceAccountToken: {path: b, expirationSeconds: 7200, audience: b}}]}}]
