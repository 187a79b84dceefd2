package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

const replicas = 3

// create makes a namespace with n Deployments in it.
func create(ctx context.Context, c kubernetes.Interface, n int) ([]*appsv1.Deployment, error) {
	ns, err := c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	all := make([]*appsv1.Deployment, n)
	for i := range all {
		if all[i], err = c.AppsV1().Deployments(ns.Name).Create(ctx, deployment(fmt.Sprint("web-", i)), metav1.CreateOptions{}); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name:  "app",
					Image: "registry.example.com/app:1",
					Env:   []corev1.EnvVar{{Name: "PORT", Value: "8080"}, {Name: "LOG_LEVEL", Value: "info"}},
					Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
					Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
						corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
					}},
					ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
						HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("http")},
					}},
				}}},
			},
		},
	}
}

// advance writes the status of a rollout with that many pods available.
func advance(ctx context.Context, c kubernetes.Interface, d *appsv1.Deployment, available int) (*appsv1.Deployment, error) {
	reason := "ReplicaSetUpdated"
	if available == replicas {
		reason = "NewReplicaSetAvailable"
	}
	const times = `"lastUpdateTime":"2026-01-05T10:05:00Z","lastTransitionTime":"2026-01-05T10:05:00Z"`
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":1,"replicas":%[1]d,"updatedReplicas":%[1]d,"readyReplicas":%[2]d,"availableReplicas":%[2]d,
		"conditions":[{"type":"Available","status":"True","reason":"MinimumReplicasAvailable","message":"Enough pods are available.",%[4]s},
		{"type":"Progressing","status":"True","reason":%[3]q,"message":"The ReplicaSet has progressed.",%[4]s}]}}`, replicas, available, reason, times)
	return c.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
}
