// Package workload makes the pods on which the memory targets are stated. Their addresses are only data:
// no Service may select them.
package workload

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func hexOf(a ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, a...))) }

func uidOf(a ...any) types.UID {
	h := hexOf(a...)
	return types.UID(h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:32])
}

// Pod is replica r of template t, as the ReplicaSet controller, ServiceAccount admission and a kubelet
// would leave it. API defaults are spelt out. The token volume's name differs per pod, as in real clusters,
// so volumes, volumeMounts and therefore containers differ between replicas.
func Pod(t, r int) *corev1.Pod {
	app, hash, id := fmt.Sprintf("service-%04d", t), hexOf("rs", t)[:10], hexOf("pod", t, r)
	node, token := (t+r)%100, "kube-api-access-"+id[8:13]
	at := func(s int) metav1.Time { return metav1.NewTime(time.Unix(int64(1790000000+t*600+r*3+s), 0)) }
	field := func(p string) *corev1.ObjectFieldSelector {
		return &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: p}
	}
	ref := func(s string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: s} }
	probe := func(path string, port int32) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port), Scheme: "HTTP"}},
			InitialDelaySeconds: 5, TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3}
	}
	res := func(cpu, mem int) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(cpu, "m")), "memory": resource.MustParse(fmt.Sprint(mem, "Mi"))}
	}
	container := func(name, image string, port int32, cpu, mem int, env ...corev1.EnvVar) corev1.Container {
		return corev1.Container{Name: name, Image: image, ImagePullPolicy: "IfNotPresent",
			TerminationMessagePath: "/dev/termination-log", TerminationMessagePolicy: "File",
			Args:  []string{fmt.Sprint("--port=", port), "--config=/etc/" + app + "/config.yaml"},
			Ports: []corev1.ContainerPort{{Name: name, ContainerPort: port, Protocol: "TCP"}},
			Env: append(env, corev1.EnvVar{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: field("metadata.name")}},
				corev1.EnvVar{Name: "POD_NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: field("metadata.namespace")}}),
			Resources:     corev1.ResourceRequirements{Requests: res(cpu, mem), Limits: res(2*cpu, 2*mem)},
			LivenessProbe: probe("/healthz", port), ReadinessProbe: probe("/readyz", port),
			SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/" + app, ReadOnly: true}, {Name: "tmp", MountPath: "/tmp"},
				{Name: token, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}}}
	}
	hostIP, podIP := fmt.Sprint("10.0.0.", node+2), fmt.Sprintf("10.%d.%d.%d", 64+node, t/250, t%250+2)
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%s-%s%02d", app, hash, id[:3], r), GenerateName: app + "-" + hash + "-", Namespace: fmt.Sprint("team-", t%10),
			Labels: map[string]string{"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app + "-prod", "app.kubernetes.io/version": fmt.Sprintf("1.%d.0", t),
				"app.kubernetes.io/managed-by": "Helm", "team": fmt.Sprint("team-", t%10), "pod-template-hash": hash},
			Annotations:     map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090", "checksum/config": hexOf("cfg", t)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: uidOf("rs", t), Controller: new(true), BlockOwnerDeletion: new(true)}}},
		Spec: corev1.PodSpec{NodeName: fmt.Sprintf("ip-10-0-0-%d.eu-west-1.compute.internal", node+2), ServiceAccountName: app, DeprecatedServiceAccount: app,
			RestartPolicy: "Always", DNSPolicy: "ClusterFirst", SchedulerName: "default-scheduler", TerminationGracePeriodSeconds: new(int64(30)),
			EnableServiceLinks: new(true), Priority: new(int32(0)), PreemptionPolicy: new(corev1.PreemptLowerPriority),
			NodeSelector:    map[string]string{"kubernetes.io/os": "linux"},
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(1000)), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}},
			Tolerations: []corev1.Toleration{{Key: "node.kubernetes.io/not-ready", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(300))},
				{Key: "node.kubernetes.io/unreachable", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(300))}},
			Containers: []corev1.Container{
				container("app", fmt.Sprintf("registry.example.com/prod/%s:1.%d.0", app, t), 8080, 100+10*(t%30), 128+32*(t%7),
					corev1.EnvVar{Name: "LOG_LEVEL", Value: "info"}, corev1.EnvVar{Name: "OTEL_SERVICE_NAME", Value: app},
					corev1.EnvVar{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://otel-collector.observability.svc:4317"},
					corev1.EnvVar{Name: "DATABASE_HOST", Value: app + "-db.databases.svc.cluster.local"}, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "200MiB"},
					corev1.EnvVar{Name: "DATABASE_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: ref(app + "-db"), Key: "password"}}}),
				container("proxy", "registry.example.com/infra/envoy:v1.34.1", 9090, 50, 64, corev1.EnvVar{Name: "UPSTREAM", Value: app})},
			Volumes: []corev1.Volume{
				{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref(app + "-config"), DefaultMode: new(int32(420))}}},
				{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
				{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{DefaultMode: new(int32(420)), Sources: []corev1.VolumeProjection{
					{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
					{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ref("kube-root-ca.crt"), Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}}}},
					{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{Path: "namespace", FieldRef: field("metadata.namespace")}}}}}}}}}},
		Status: corev1.PodStatus{Phase: "Running", ObservedGeneration: 1, QOSClass: "Burstable", StartTime: new(at(0)),
			HostIP: hostIP, HostIPs: []corev1.HostIP{{IP: hostIP}}, PodIP: podIP, PodIPs: []corev1.PodIP{{IP: podIP}}},
	}
	for i, c := range []corev1.PodConditionType{"PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"} {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: c, Status: "True", ObservedGeneration: 1, LastTransitionTime: at([]int{2, 0, 11, 11, 0}[i])})
	}
	for _, c := range p.Spec.Containers {
		s := corev1.ContainerStatus{Name: c.Name, Ready: true, Started: new(true), Image: c.Image, ImageID: c.Image + "@sha256:" + hexOf(c.Image),
			ContainerID: "containerd://" + hexOf(id, c.Name), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(2)}},
			AllocatedResources: c.Resources.Requests.DeepCopy(), Resources: c.Resources.DeepCopy(),
			User: &corev1.ContainerUser{Linux: &corev1.LinuxContainerUser{UID: 1000, GID: 1000, SupplementalGroups: []int64{1000}}}}
		for _, m := range c.VolumeMounts {
			ms := corev1.VolumeMountStatus{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly}
			if m.ReadOnly {
				ms.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
			}
			s.VolumeMounts = append(s.VolumeMounts, ms)
		}
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, s)
	}
	return p
}
