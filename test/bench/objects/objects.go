// Package objects generates the workload of the apply and bundle benchmarks.
package objects

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
)

// App is four objects as an author would write them, with no defaults spelt out.
type App struct {
	ConfigMap  *corev1.ConfigMap
	Secret     *corev1.Secret
	Service    *corev1.Service
	Deployment *appsv1.Deployment
}

// NewApp returns the i-th app of a namespace.
func NewApp(namespace string, i int) App {
	name := fmt.Sprintf("app-%04d", i)
	selector := func() map[string]string { return map[string]string{"app": name} }
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name, "team": "payments"}}
	}
	ref := corev1.LocalObjectReference{Name: name}
	container := corev1.Container{
		Name:  "app",
		Image: "registry.example.com/" + name + ":1.0",
		Args:  []string{"--config=/etc/app/config.yaml"},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Env: []corev1.EnvVar{
			{Name: "LOG_LEVEL", Value: "info"},
			{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: ref, Key: "password"}}},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
		},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromString("http")}}},
		VolumeMounts:   []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app"}},
	}
	return App{
		ConfigMap: &corev1.ConfigMap{ObjectMeta: meta(), Data: map[string]string{"config.yaml": strings.Repeat("setting: "+name+"\n", 20), "mode": "live"}},
		Secret:    &corev1.Secret{ObjectMeta: meta(), Data: map[string][]byte{"username": []byte(name), "password": []byte(strings.Repeat(name, 4))}},
		Service: &corev1.Service{ObjectMeta: meta(), Spec: corev1.ServiceSpec{
			Selector: selector(),
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
		}},
		Deployment: &appsv1.Deployment{ObjectMeta: meta(), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)),
			Selector: &metav1.LabelSelector{MatchLabels: selector()},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector()},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{container},
					Volumes:    []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref}}}},
				},
			},
		}},
	}
}

// Unstructured returns n objects, a quarter of each kind, as a manifest would give them.
func Unstructured(namespace string, n int) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for i := range n / 4 {
		app := NewApp(namespace, i)
		for _, obj := range []runtime.Object{app.ConfigMap, app.Secret, app.Service, app.Deployment} {
			u := &unstructured.Unstructured{}
			if err := scheme.Scheme.Convert(obj, u, nil); err != nil {
				return nil, err
			}
			delete(u.Object, "status")
			all = append(all, u)
		}
	}
	return all, nil
}
