package apply_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
)

func ExampleCreateOrUpdate() {
	configMaps := fake.NewClientset().CoreV1().ConfigMaps("shop")
	for _, data := range []map[string]string{
		{"mode": "test", "debug": "true"},
		{"mode": "test", "debug": "true"},
		{"mode": "live"},
	} {
		desired := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: data}
		result, err := apply.CreateOrUpdate(context.Background(), configMaps, desired, apply.Options{FieldManager: "shop-operator"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, result.Changed, result.Object.Data)
	}
	// Output:
	// Created [] map[debug:true mode:test]
	// Unchanged [] map[debug:true mode:test]
	// Updated [data.debug data.mode] map[mode:live]
}

// Initial sets the replicas once, and then leaves them to an autoscaler.
func ExampleCreateOrUpdate_initial() {
	deployments := fake.NewClientset().AppsV1().Deployments("shop")
	opts := apply.Options{FieldManager: "shop-operator", Initial: []string{"spec.replicas"}}
	for _, replicas := range []int32{3, 1} {
		desired := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
		result, err := apply.CreateOrUpdate(context.Background(), deployments, desired, opts)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, *result.Object.Spec.Replicas)
	}
	// Output:
	// Created 3
	// Unchanged 3
}

// IfHasLabels keeps a controller from overwriting someone else's object of the same name.
func ExampleCreateOrUpdateSecret() {
	client := fake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "tls"}})
	mine := labels.Set{"app.kubernetes.io/managed-by": "shop-operator"}

	desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "tls", Labels: mine}}
	_, err := apply.CreateOrUpdateSecret(context.Background(), client, desired, apply.Options{FieldManager: "shop-operator", IfHasLabels: mine})
	fmt.Println(errors.Is(err, apply.ErrNotOwned))
	fmt.Println(err)
	// Output:
	// true
	// apply Secret shop/tls: the object is not ours: it lacks the labels app.kubernetes.io/managed-by=shop-operator
}

func ExampleCreateIfAbsent() {
	secrets := fake.NewClientset().CoreV1().Secrets("shop")
	for _, generated := range []string{"first", "second"} {
		desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}, StringData: map[string]string{"password": generated}}
		result, err := apply.CreateIfAbsent(context.Background(), secrets, desired, apply.Options{FieldManager: "shop-operator"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, string(result.Object.Data["password"]))
	}
	// Output:
	// Created first
	// Skipped first
}

func ExampleDeleteIfHasLabels() {
	mine := labels.Set{"app.kubernetes.io/managed-by": "shop-operator"}
	services := fake.NewClientset(
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: mine}},
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "theirs"}},
	).CoreV1().Services("shop")

	for _, name := range []string{"web", "web", "theirs"} {
		result, err := apply.DeleteIfHasLabels(context.Background(), services, name, mine, apply.DeleteOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, result.Action)
	}
	// Output:
	// web Deleted
	// web Absent
	// theirs Skipped
}

func ExampleCached() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset()
	opts := apply.Options{FieldManager: "shop-operator"}
	desired := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}, Data: map[string]string{"mode": "live"}}
	if _, err := apply.CreateOrUpdateConfigMap(ctx, client, desired, opts); err != nil {
		log.Fatal(err)
	}

	// Once, when the program starts.
	var memo apply.Memo
	factory := informers.NewSharedInformerFactory(client, 0)
	lister := factory.Core().V1().ConfigMaps().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	client.ClearActions()

	// On every reconcile.
	configMaps := apply.Cached(client.CoreV1().ConfigMaps("shop"), lister.ConfigMaps("shop").Get, &memo)
	result, err := apply.CreateOrUpdate(ctx, configMaps, desired, opts)
	if err != nil {
		log.Fatal(err)
	}

	requests := 0
	for _, action := range client.Actions() {
		if action.GetVerb() != "watch" { // the informer's
			requests++
		}
	}
	fmt.Println(result.Action, "in", requests, "requests")
	// Output: Unchanged in 0 requests
}

func ExampleDynamic() {
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	applytest.Enable(client)
	resource := client.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"})
	widgets := apply.Dynamic[*unstructured.Unstructured](resource.Namespace("shop"))

	for _, size := range []int{1, 2} {
		desired := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1",
			"kind":       "Widget",
			"metadata":   map[string]any{"name": "gear"},
			"spec":       map[string]any{"size": size},
		}}
		result, err := apply.CreateOrUpdate(context.Background(), widgets, desired, apply.Options{FieldManager: "shop-operator"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, result.Changed)
	}
	// Output:
	// Created []
	// Updated [spec.size]
}

// If a recreation fails after its delete, the error holds the only copy of the Initial values.
func ExampleLostError() {
	ctx, secrets := context.Background(), fake.NewClientset().CoreV1().Secrets("shop")
	opts := apply.Options{FieldManager: "shop-operator", Recreate: true, Initial: []string{"data.password"}}
	desired := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "database"},
		Immutable:  new(true),
		StringData: map[string]string{"password": rand.Text()},
	}

	result, err := apply.CreateOrUpdate(ctx, secrets, desired, opts)
	if lost, ok := errors.AsType[*apply.LostError](err); ok {
		// Keep the replacement, which has the old password, until applying it succeeds.
		result, err = apply.CreateOrUpdate(ctx, secrets, lost.Replacement().(*corev1.Secret), opts)
	}
	fmt.Println(result.Action, err)
	// Output: Created <nil>
}

// IfAbsent lets a later release add a generated key, and keeps the earlier one.
func ExampleOptions_ifAbsent() {
	ctx, secrets := context.Background(), fake.NewClientset().CoreV1().Secrets("shop")
	for _, keys := range [][]string{{"password"}, {"password", "token"}, {"password", "token"}} {
		desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "database"}, StringData: map[string]string{}}
		opts := apply.Options{FieldManager: "shop-operator"}
		for _, key := range keys {
			desired.StringData[key] = rand.Text()
			opts.IfAbsent = append(opts.IfAbsent, "data."+key)
		}
		result, err := apply.CreateOrUpdate(ctx, secrets, desired, opts)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, result.Changed)
	}
	// Output:
	// Created []
	// Updated [data.token]
	// Unchanged []
}

// The paths let you recreate an object for some changes only. A fake refuses nothing, so this one is told to.
func ExampleImmutableError() {
	desired := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	client := fake.NewClientset(desired)
	client.PrependReactor("patch", "services", func(clienttesting.Action) (bool, runtime.Object, error) {
		cause := field.Invalid(field.NewPath("spec", "clusterIP"), "None", "field is immutable")
		return true, nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", field.ErrorList{cause})
	})

	desired.Spec.ClusterIP = corev1.ClusterIPNone
	_, err := apply.CreateOrUpdateService(context.Background(), client, desired, apply.Options{FieldManager: "shop-operator"})
	if immutable, ok := errors.AsType[*apply.ImmutableError](err); ok {
		fmt.Println(immutable.Paths)
	}
	// Output: [spec.clusterIP]
}
