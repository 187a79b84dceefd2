package website

import (
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// These functions say only what the operator cares about. What the server, an
// autoscaler or a sidecar injector adds is left alone.

func deploymentFor(site *Website, pages *corev1.ConfigMap) *appsv1.Deployment {
	// A new hash restarts the pods.
	hash := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q%q", pages.Data, pages.BinaryData)))
	return &appsv1.Deployment{
		ObjectMeta: childOf(site),
		Spec: appsv1.DeploymentSpec{
			Replicas: site.Spec.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labelsOf(site)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(site), Annotations: map[string]string{"example.com/pages": hash}},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{{
						Name:         "web",
						Image:        site.Spec.Image,
						VolumeMounts: []corev1.VolumeMount{{Name: "pages", MountPath: "/usr/share/nginx/html"}},
					}},
					Volumes: []corev1.Volume{{Name: "pages", VolumeSource: corev1.VolumeSource{
						ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: pages.Name}},
					}}},
				},
			},
		},
	}
}

func serviceFor(site *Website) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: childOf(site),
		Spec:       corev1.ServiceSpec{Selector: labelsOf(site), Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}

// childOf needs no owner reference: package children adds it.
func childOf(site *Website) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name, Labels: labelsOf(site)}
}

func labelsOf(site *Website) labels.Set {
	return labels.Set{"app.kubernetes.io/managed-by": FieldManager, "app.kubernetes.io/instance": site.Name}
}
