package watchkeys_test

import (
	"context"
	"fmt"
	"iter"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/watchkeys"
)

func ExampleFor() {
	services := watchkeys.For(schema.GroupResource{Resource: "services"}, true)
	fmt.Println(services.Key("shop", "web"))
	fmt.Println(services.ParseKey("/registry/services/specs/shop/web"))
	// Output:
	// /registry/services/specs/shop/web <nil>
	// shop web <nil>
}

func ExampleResource_Resolve() {
	pods := watchkeys.For(schema.GroupResource{Resource: "pods"}, true)
	plan, err := pods.Resolve("shop", metav1.ListOptions{FieldSelector: "metadata.name=web,status.phase=Running", ResourceVersion: "42"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Key, plan.Recursive, plan.After, plan.Rest)
	// Output: /registry/pods/shop/web false 42 fields "status.phase=Running"
}

func ExampleResource_strict() {
	routes := watchkeys.Resource{GroupResource: schema.GroupResource{Resource: "routes"}, Prefix: "/routes/", Strict: true}
	_, err := routes.Resolve("", metav1.ListOptions{LabelSelector: "app=web"})
	fmt.Println(err)
	// Output: routes: cannot select by labels "app=web"; supported: one exact metadata.name
}

// oneService is a store in which a Service is exposed, and then made internal again.
type oneService struct{}

func (oneService) New() runtime.Object { return &corev1.Service{} }

func (oneService) List(context.Context, string, bool) (watchkeys.Snapshot, error) {
	return watchkeys.Snapshot{Version: 1, Objects: []runtime.Object{service("ClusterIP")}}, nil
}

func (oneService) Changes(context.Context, string, bool, uint64) iter.Seq2[watchkeys.Change, error] {
	return func(yield func(watchkeys.Change, error) bool) {
		if yield(watchkeys.Change{Version: 2, Old: service("ClusterIP"), New: service("NodePort")}, nil) {
			yield(watchkeys.Change{Version: 3, Old: service("NodePort"), New: service("ClusterIP")}, nil)
		}
	}
}

func service(serviceType corev1.ServiceType) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: corev1.ServiceSpec{Type: serviceType}}
}

func ExampleWatch() {
	services := watchkeys.For(schema.GroupResource{Resource: "services"}, true)
	plan, err := services.Resolve("shop", metav1.ListOptions{FieldSelector: "spec.type=NodePort"})
	if err != nil {
		log.Fatal(err)
	}
	w, err := watchkeys.Watch(context.Background(), oneService{}, plan, watchkeys.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		s := event.Object.(*corev1.Service)
		fmt.Println(event.Type, s.Name, s.Spec.Type, s.ResourceVersion)
	}
	// Output:
	// ADDED web NodePort 2
	// DELETED web NodePort 3
}
