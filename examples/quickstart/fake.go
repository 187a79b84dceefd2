package main

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/selector/selectortest"
)

// fakeCluster returns a fake clientset with two nodes, on which a Deployment
// gets its pods as soon as it is written.
func fakeCluster() kubernetes.Interface {
	client := fake.NewClientset()
	selectortest.Enforce(client) // or a node's informer would see every pod

	write := clienttesting.ObjectReaction(client.Tracker())
	client.PrependReactor("patch", "deployments", func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, written, err := write(action)
		if err != nil {
			return true, nil, err
		}
		return true, written, rollOut(client.Tracker(), written.(*appsv1.Deployment).DeepCopy())
	})
	return client
}

// rollOut does what the controllers, the scheduler and the kubelets would.
func rollOut(store clienttesting.ObjectTracker, d *appsv1.Deployment) error {
	n := *d.Spec.Replicas
	for i := range n {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: fmt.Sprint(d.Name, "-", i), Labels: d.Spec.Template.Labels},
			Spec:       corev1.PodSpec{NodeName: fmt.Sprint("node-", i%2), Containers: d.Spec.Template.Spec.Containers},
		}
		if err := store.Add(pod); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	d.Status = appsv1.DeploymentStatus{Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	return store.Update(appsv1.SchemeGroupVersion.WithResource("deployments"), d, d.Namespace, metav1.UpdateOptions{FieldManager: "controller"})
}
