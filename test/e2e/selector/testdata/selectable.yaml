# Objects of the kinds that have fields of their own, with differing values in each field.
- {apiVersion: v1, kind: Pod, spec: {containers: &containers [{name: c, image: i}]}}
- apiVersion: v1
  kind: Pod
  spec: {containers: *containers, nodeName: node-a, restartPolicy: Never, serviceAccountName: robot, hostNetwork: true}
  status: {phase: Running, podIPs: [{ip: 127.0.0.2}, {ip: "::1"}]}
- apiVersion: v1
  kind: Pod
  spec: {containers: *containers, schedulerName: other, restartPolicy: OnFailure}
  status: {nominatedNodeName: node-b}
- {apiVersion: v1, kind: Pod, spec: {containers: *containers, nodeName: node-b, serviceAccount: old}, status: {phase: Failed, podIP: 127.0.0.3}}
- {apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: localhost}}
- {apiVersion: v1, kind: Secret}
- {apiVersion: v1, kind: Secret, type: 'a,b=c\'}
- {apiVersion: v1, kind: Node}
- {apiVersion: v1, kind: Node, spec: {unschedulable: true}}
- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: ReplicationController, spec: &controller {template: {metadata: {labels: {a: b}}, spec: {containers: *containers}}}}
- {apiVersion: v1, kind: ReplicationController, spec: *controller, status: {replicas: 3}}
- {apiVersion: batch/v1, kind: Job, spec: &job {template: {spec: {containers: *containers, restartPolicy: Never}}}}
- {apiVersion: batch/v1, kind: Job, spec: *job, status: {succeeded: 2}}
- apiVersion: v1
  kind: Event
  involvedObject: {kind: Pod, namespace: fixtures, name: p, uid: u1, apiVersion: v1, resourceVersion: "5", fieldPath: "spec.containers{c}"}
  reason: Pulled
  type: Normal
  source: {component: kubelet}
  reportingComponent: reporter
- {apiVersion: v1, kind: Event, involvedObject: {namespace: fixtures}}
- apiVersion: events.k8s.io/v1
  kind: Event
  regarding: {kind: Job, namespace: fixtures, name: j, uid: u2, apiVersion: batch/v1}
  reason: Failed
  type: Warning
  action: Run
  eventTime: "2025-01-01T00:00:00.000000Z"
  reportingController: example.com/jobs
  reportingInstance: one
- {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: a.example.com, nodeName: node-a, pool: {name: p, resourceSliceCount: 1}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: b.example.com, allNodes: true, pool: {name: q, resourceSliceCount: 1}}}
- {apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, spec: {signerName: example.com/a, request: $REQUEST, usages: [client auth]}}
- {apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, spec: {signerName: example.com/b, request: $REQUEST, usages: [client auth]}}
- {apiVersion: certificates.k8s.io/v1beta1, kind: ClusterTrustBundle, spec: {trustBundle: $CERTIFICATE}}
- apiVersion: certificates.k8s.io/v1beta1
  kind: ClusterTrustBundle
  metadata: {name: "example.com:a:bundle"}
  spec: {signerName: example.com/a, trustBundle: $CERTIFICATE}
- apiVersion: certificates.k8s.io/v1alpha1
  kind: PodCertificateRequest
  spec:
    {signerName: example.com/a, podName: p, podUID: pod-uid, serviceAccountName: s, serviceAccountUID: s, nodeName: node-a, nodeUID: u,
     pkixPublicKey: $PUBLIC_KEY, proofOfPossession: $PROOF}
- {apiVersion: example.com/v1, kind: Widget}
- {apiVersion: example.com/v1, kind: Widget, spec: {color: red, size: 21000000, lit: true}}
- {apiVersion: example.com/v1, kind: Widget, spec: {color: null, size: 0, lit: false}}
- {apiVersion: example.com/v1, kind: Gadget}
- {apiVersion: example.com/v1, kind: Gadget, spec: {color: "a,b", size: -1}}
