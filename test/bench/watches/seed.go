package main

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
)

func namespaceName(n int) string { return fmt.Sprintf("tenant-%03d", n) }

// secretName deals the Secrets out to the namespaces in turn.
func secretName(n int) types.NamespacedName {
	return types.NamespacedName{Namespace: namespaceName(n % namespaces), Name: fmt.Sprintf("secret-%05d", n)}
}

// seed creates the namespaces, one small ConfigMap in each, and the Secrets.
func seed(ctx context.Context, client kubernetes.Interface) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	check := func(_ metav1.Object, err error) {
		if err != nil {
			fail(err)
		}
	}
	core := client.CoreV1()
	workqueue.ParallelizeUntil(ctx, 16, namespaces, func(n int) {
		check(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceName(n)}}, metav1.CreateOptions{}))
		check(core.ConfigMaps(namespaceName(n)).Create(ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"level": "info"}}, metav1.CreateOptions{}))
	})
	workqueue.ParallelizeUntil(ctx, 32, secrets, func(n int) {
		name, value := secretName(n), make([]byte, secretBytes)
		rand.Read(value)
		check(core.Secrets(name.Namespace).Create(ctx,
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name.Name}, Data: map[string][]byte{"value": value}}, metav1.CreateOptions{}))
	})
	return context.Cause(ctx)
}
