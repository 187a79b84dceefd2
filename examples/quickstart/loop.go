package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/rollout"
)

var (
	mine = labels.Set{"app.kubernetes.io/managed-by": "oarlock-quickstart"}
	opts = apply.Options{FieldManager: "oarlock-quickstart", IfHasLabels: mine}
)

func loop(ctx context.Context, client kubernetes.Interface, image string) (err error) {
	namespace := "oarlock-quickstart-" + rand.String(8)
	if _, err := apply.CreateNamespace(ctx, client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: mine}}, opts); err != nil {
		return err
	}
	fmt.Println("Working in namespace", namespace)
	defer func() { err = errors.Join(err, removeNamespace(ctx, client, namespace)) }()

	// The same plain struct twice, and then a changed one.
	deployments := client.AppsV1().Deployments(namespace)
	var applied apply.Result[*appsv1.Deployment]
	for _, replicas := range []int32{1, 1, 3} {
		if applied, err = apply.CreateOrUpdate(ctx, deployments, web(image, replicas), opts); err != nil {
			return err
		}
		fmt.Printf("apply    Deployment web with replicas=%d: %s %v\n", replicas, applied.Action, applied.Changed)
	}

	// Wait follows exactly that write, and says why it is stuck.
	_, err = rollout.Wait(ctx, deployments, applied.Object, rollout.WaitOptions{
		Client:   client,
		FailFast: true,
		Progress: func(status rollout.Status) { fmt.Println("rollout ", status) },
	})
	if err != nil {
		return err
	}

	if err := watchOneNode(ctx, client, namespace); err != nil {
		return err
	}

	for _, owner := range []labels.Set{{"app.kubernetes.io/managed-by": "someone-else"}, mine} {
		deleted, err := apply.DeleteIfHasLabels(ctx, deployments, "web", owner, apply.DeleteOptions{})
		if err != nil {
			return err
		}
		fmt.Printf("delete   Deployment web if it has %s: %s\n", owner, deleted.Action)
	}
	return nil
}

func web(image string, replicas int32) *appsv1.Deployment {
	app := map[string]string{"app": "web"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: mine},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: app},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: app},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: image}}},
			},
		},
	}
}

func watchOneNode(ctx context.Context, client kubernetes.Interface, namespace string) error {
	// A node agent is told its node. This program borrows that of the first pod.
	all, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(all.Items) == 0 {
		return errors.New("the pods are gone")
	}
	node := all.Items[0].Spec.NodeName

	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{
		Namespace: namespace,
		Node:      node,
		Transform: informer.Compact(informer.CompactOptions{}),
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go pods.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, pods); err != nil {
		return err
	}
	fmt.Printf("watch    node %s runs %d of the %d pods\n", node, len(pods.List()), len(all.Items))
	return nil
}

// removeNamespace runs after a timeout or Ctrl-C too.
func removeNamespace(ctx context.Context, client kubernetes.Interface, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	deleted, err := apply.DeleteIfHasLabels(ctx, client.CoreV1().Namespaces(), name, mine, apply.DeleteOptions{})
	if err == nil {
		fmt.Printf("delete   Namespace %s: %s\n", name, deleted.Action)
	}
	return err
}
