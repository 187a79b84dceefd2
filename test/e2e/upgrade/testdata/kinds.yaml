# What the random releases are made of. Each kind has:
#   object     the least that is valid
#   settings   paths with the values that a release, or another writer, may give them
#   private    the same, for what no other writer touches
#   immutable  the same, for what the server lets nobody change
#   pod        where its pod template is, which adds the settings under "pod"
# A setting that the object lacks may also be left out. No setting lies inside another.
# A list that is given whole is atomic, or private.
metadata:
  metadata.labels.tier: [front, back, ""]
  metadata.labels.team: [red, blue]
  metadata.annotations.note: [one, "<two> & \"three\""]
  metadata.finalizers[=example.com/a]: [true]
pod:
  metadata.annotations.restarted: [monday, tuesday]
  spec.serviceAccountName: [robot, builder, null]
  spec.automountServiceAccountToken: [true, false]
  spec.terminationGracePeriodSeconds: [0, 60]
  spec.dnsPolicy: [Default, ClusterFirstWithHostNet]
  spec.hostPID: [true, false]
  spec.nodeSelector: [{disk: ssd}, {disk: hdd, zone: a}]
  spec.tolerations: [[], [{key: a, operator: Exists}], [{key: b, operator: Exists}, {key: a, value: one}]]
  spec.securityContext.runAsUser: [0, 1000]
  spec.imagePullSecrets[name=registry]: [{}]
  spec.initContainers[name=first]: [{image: "first:1"}, {image: "first:2"}]
  spec.initContainers[name=second]: [{image: "second:1"}]
  spec.containers[name=proxy]: [{image: "proxy:1"}, {image: "proxy:2"}]
  spec.volumes[name=data]: [{emptyDir: {}}, {configMap: {name: config}}, {persistentVolumeClaim: {claimName: data}}, {secret: {secretName: data}}]
  spec.containers[name=app].image: ["app:2", "app:latest"]
  spec.containers[name=app].imagePullPolicy: [Always, Never]
  spec.containers[name=app].args: [[], [a, b], [b]]
  spec.containers[name=app].env[name=A]: [{value: one}, {value: two}, {valueFrom: {secretKeyRef: {name: s, key: k}}}, {valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  spec.containers[name=app].env[name=B]: [{value: "$(A)"}, {value: three}]
  spec.containers[name=app].ports[containerPort=8080]: [{name: http}, {name: web}]
  spec.containers[name=app].resources.requests.cpu: [100m, "0.5"]
  spec.containers[name=app].resources.limits.memory: [1Gi, 2048Mi]
  spec.containers[name=app].securityContext.readOnlyRootFilesystem: [true, false]
  spec.containers[name=app].readinessProbe: [{httpGet: {port: 80}}, {tcpSocket: {port: 80}}, {exec: {command: [ready]}}]
privatePod:
  spec.volumes[name=scratch]: [{}, {emptyDir: null}, {emptyDir: {medium: Memory}}, {persistentVolumeClaim: {claimName: scratch}}]
  spec.containers[name=chart]:
  - {image: "chart:1", env: [{name: A, value: default}, {name: B, value: b}]}
  - {image: "chart:1", env: [{name: A, value: default}, {name: B, value: b}, {name: A, value: override}]}
  - {image: "chart:1", ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}
  - {image: "chart:1", ports: [{containerPort: 53, protocol: UDP}]}
kinds:
- object: {apiVersion: v1, kind: ConfigMap}
  settings:
    data.a: [one, two, ""]
    data.b: ["yes", "1.0", "line\nbreak\n"]
    binaryData.b: [AAE=]
    binaryData.c: [AAE=, AgM=]
- object: {apiVersion: v1, kind: Secret}
  settings:
    data.a: [b25lMTIz, dHdvMTIz, ""]
  private:
    stringData.b: [three123, four1234]
  immutable:
    type: [example.com/token]
- object: {apiVersion: v1, kind: ServiceAccount}
  settings:
    automountServiceAccountToken: [true, false]
    secrets[name=a]: [{}]
    secrets[name=b]: [{}]
    imagePullSecrets: [[{name: c}], [{name: d}, {name: c}]]
- object: {apiVersion: v1, kind: Service, spec: {ports: [{name: main, port: 5432}]}}
  weight: 4
  settings:
    spec.type: [ClusterIP, NodePort, LoadBalancer]
    spec.selector: [{app: web}, {app: db, tier: back}]
    spec.sessionAffinity: [None, ClientIP]
    spec.internalTrafficPolicy: [Local]
    spec.publishNotReadyAddresses: [true, false]
    spec.ports[name=main].port: [5433, 5434]
    spec.ports[name=main].appProtocol: [postgres, other]
    spec.ports[port=80]: [{name: http}, {name: web}]
  private:
    spec.ports[name=main].targetPort: [6000, db]
    spec.ports[name=dns-tcp]: [{port: 53}]
    spec.ports[name=dns-udp]: [{port: 53, protocol: UDP}]
- object: {apiVersion: v1, kind: Service, spec: {ports: [{name: main, port: 5432}]}}
  settings:
    spec.selector: [{app: web}, {app: db}]
  immutable:
    spec.clusterIP: [None]
- object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{name: main, port: 443}]}}
  settings:
    spec.type: [NodePort, ClusterIP]
  private:
    spec.externalTrafficPolicy: [Local]
    spec.loadBalancerSourceRanges: [[127.0.0.0/8]]
- object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  immutable:
    spec.volumeMode: [Block]
- object: {apiVersion: v1, kind: ResourceQuota}
  settings:
    spec.hard.replicationcontrollers: ["1000", 2k]
    spec.hard.ephemeral-storage: [1Ti, 2048Gi]
- object: {apiVersion: v1, kind: Namespace}
- object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: "app:1"}]}}
  settings:
    spec.containers[name=app].image: ["app:2", "app:3"]
  immutable:
    spec.serviceAccountName: [robot]
    spec.containers[name=proxy]: [{image: "proxy:1"}]
    spec.containers[name=app].args: [[a], [b]]
- object: {apiVersion: apps/v1, kind: Deployment, spec: &workload {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
  weight: 6
  pod: spec.template
  settings:
    spec.replicas: [0, 3]
    spec.paused: [true, false]
    spec.revisionHistoryLimit: [0, 2]
    spec.strategy.type: [Recreate, RollingUpdate]
  private:
    spec.strategy.rollingUpdate.maxSurge: [1, 50%]
- object: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
  weight: 2
  pod: spec.template
  settings:
    spec.minReadySeconds: [0, 5]
    spec.updateStrategy.type: [OnDelete, RollingUpdate]
- object: {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
  weight: 3
  pod: spec.template
  settings:
    spec.replicas: [0, 3]
    spec.updateStrategy.type: [OnDelete, RollingUpdate]
    spec.persistentVolumeClaimRetentionPolicy.whenScaled: [Delete]
    spec.ordinals.start: [1, 2]
  immutable:
    spec.podManagementPolicy: [Parallel]
    spec.volumeClaimTemplates:
    - [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
    - [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]
- object: {apiVersion: batch/v1, kind: Job, spec: &job {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}}
  settings:
    spec.backoffLimit: [0, 2]
    spec.activeDeadlineSeconds: [60, 600]
  immutable:
    spec.template.spec.containers[name=app].image: ["app:2"]
    spec.template.spec.serviceAccountName: [robot]
- object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: 0 0 1 1 *, jobTemplate: {spec: *job}}}
  weight: 2
  pod: spec.jobTemplate.spec.template
  settings:
    spec.schedule: ["@daily"]
    spec.suspend: [true, false]
    spec.concurrencyPolicy: [Forbid, Replace]
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
  settings:
    rules: &rules [[], [{apiGroups: [""], resources: [pods], verbs: [get]}], [{apiGroups: [apps], resources: [deployments], verbs: [get, list]}]]
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  settings:
    rules: *rules
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}}
  settings:
    subjects: [[], [{kind: User, name: a}], [{kind: ServiceAccount, name: b, namespace: c}, {kind: Group, name: d}]]
  immutable:
    roleRef.name: [writer]
- object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
  weight: 2
  settings:
    spec.podSelector: [{matchLabels: {app: web}}]
    spec.ingress: [[], [{}], [{ports: [{port: 80}]}]]
    spec.policyTypes: [[Ingress], [Egress], [Ingress, Egress]]
  private:
    spec.egress: [[], [{ports: [{port: 53, protocol: UDP}]}]]
- object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
  settings:
    spec.ingressClassName: [edge, inner]
    spec.defaultBackend: [{service: {name: web, port: {name: http}}}, {resource: {kind: Bucket, name: pages}}]
    spec.tls: [[{secretName: a}], [{secretName: b}]]
- object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {}}
  settings:
    spec.selector: [{}, {matchLabels: {app: web}}]
    spec.minAvailable: [0, 50%]
    spec.maxUnavailable: [1]
- object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  weight: 2
  settings:
    spec.minReplicas: [2, 3]
    spec.maxReplicas: [5]
    spec.metrics: [[{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 60}}}]]
    spec.behavior.scaleDown.stabilizationWindowSeconds: [0, 60]
    spec.behavior.scaleUp.selectPolicy: [Min, Disabled]
- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk}
  settings:
    allowVolumeExpansion: [true, false]
    mountOptions: [[a], [b, a]]
  immutable:
    reclaimPolicy: [Retain]
    parameters.speed: [fast, slow]
- object: # With no rules, a webhook is never called.
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: a}}}]
  settings:
    webhooks[name=a.example.com].timeoutSeconds: [3, 5]
    webhooks[name=a.example.com].failurePolicy: [Ignore]
    webhooks[name=a.example.com].clientConfig.caBundle: [b25l, dHdv]
    webhooks[name=a.example.com].clientConfig.service.port: [8443]
    webhooks[name=a.example.com].namespaceSelector: [{matchLabels: {a: b}}]
  private:
    webhooks[name=b.example.com]: [{sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: b, namespace: b}}}]
- object: {apiVersion: example.com/v1, kind: Gadget}
  weight: 12
  settings:
    spec.size: [0, 5, null]
    spec.color: [red, "", null]
    spec.note: [one, null]
    spec.retries: [0, null]
    spec.tls.enabled: [true, false]
    spec.tls.secret: [a, b]
    spec.backup.schedule: [weekly]
    spec.backup.keep: [1, 7]
    spec.tags[=a]: [true]
    spec.tags[=b]: [true]
    spec.steps: [[], [{run: a}], [{run: b, retries: 1}, {run: a}]]
    spec.limits: [{}, {a: one}, {a: two, b: three}]
    spec.settings.a: [one, two]
    spec.settings.b: [three]
    spec.parts[name=a]: [{count: 2}, {count: 3}]
    spec.values.image.tag: [one, 2, 2.5, null]
    spec.values.limits.cpu: [100m, null]
    spec.values.hosts: [[], [a, null], [{name: b, port: null}]]
    spec.source: [{git: repository}, {image: image}]
  private:
    spec.parts[name=b]: [{}, {zone: east}, {zone: west, count: 2}]
    spec.values.shape: [text, {}, {a: {b: 1}}, {c: 2}, [a], null]
  immutable:
    spec.class: [premium]
