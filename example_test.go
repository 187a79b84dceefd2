package oarlock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/rollout"
)

func deploy(ctx context.Context, client kubernetes.Interface, web *appsv1.Deployment) error {
	deployments := client.AppsV1().Deployments(web.Namespace)

	// No write if nothing changed. Fields you drop go; other writers' fields stay.
	applied, err := apply.CreateOrUpdate(ctx, deployments, web, apply.Options{FieldManager: "shop-operator"})
	if err != nil {
		return err
	}
	fmt.Println(applied.Action, applied.Changed)

	// Returns nil only when this write, or a later one, has rolled out. An error says why not.
	_, err = rollout.Wait(ctx, deployments, applied.Object, rollout.WaitOptions{Client: client, FailFast: true})
	return err
}

func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}

	// A fake has no controllers, so this Deployment's one pod is there from the start.
	running := web.DeepCopy()
	running.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	client := fake.NewClientset(running)

	web.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "web:2"}}
	for range 2 {
		if err := deploy(ctx, client, web); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// Updated [spec.template.spec.containers[name=web]]
	// Unchanged []
}
