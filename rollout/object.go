package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Object is one Kubernetes object, typed or unstructured.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref names an object.
type Ref struct {
	schema.GroupKind
	Namespace, Name string
}

// String gives "Deployment demo/web", or "Namespace demo", safe to print.
func (r Ref) String() string { return workload.Ref(r).String() }
