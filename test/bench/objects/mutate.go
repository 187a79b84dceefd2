package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// assignSpec fills in an object that is about to be created.
func assignSpec(live, desired client.Object) {
	switch desired := desired.DeepCopyObject().(type) {
	case *corev1.ConfigMap:
		live.(*corev1.ConfigMap).Data = desired.Data
	case *corev1.Secret:
		live.(*corev1.Secret).Data = desired.Data
	case *corev1.Service:
		live.(*corev1.Service).Spec = desired.Spec
	case *appsv1.Deployment:
		live.(*appsv1.Deployment).Spec = desired.Spec
	}
}

// KeepDefaults is a hand-tuned mutate function for an App's objects: it sets each field, so that the server's defaults stay.
func KeepDefaults(live, desired client.Object) {
	if live.GetResourceVersion() == "" {
		assignSpec(live, desired)
		return
	}
	switch desired := desired.(type) {
	case *corev1.ConfigMap:
		live.(*corev1.ConfigMap).Data = desired.Data
	case *corev1.Secret:
		live.(*corev1.Secret).Data = desired.Data
	case *corev1.Service:
		spec, port := &live.(*corev1.Service).Spec, desired.Spec.Ports[0]
		spec.Selector = desired.Spec.Selector
		spec.Ports[0].Name, spec.Ports[0].Port, spec.Ports[0].TargetPort = port.Name, port.Port, port.TargetPort
	case *appsv1.Deployment:
		spec, pod := &live.(*appsv1.Deployment).Spec, desired.Spec.Template
		spec.Replicas, spec.Selector, spec.Template.Labels = desired.Spec.Replicas, desired.Spec.Selector, pod.Labels
		spec.Template.Spec.Volumes[0].ConfigMap.Name = pod.Spec.Volumes[0].ConfigMap.Name
		got, want := &spec.Template.Spec.Containers[0], pod.Spec.Containers[0]
		got.Image, got.Args, got.Env, got.Resources, got.VolumeMounts = want.Image, want.Args, want.Env, want.Resources, want.VolumeMounts
		got.Ports[0].Name, got.Ports[0].ContainerPort = want.Ports[0].Name, want.Ports[0].ContainerPort
		got.ReadinessProbe.HTTPGet.Path, got.ReadinessProbe.HTTPGet.Port = want.ReadinessProbe.HTTPGet.Path, want.ReadinessProbe.HTTPGet.Port
	}
}
