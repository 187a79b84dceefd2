package engine

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/internal/fakes"
)

// FromRealServer reports whether obj has the UID and resourceVersion that an API
// server gives to all it stores. client-go's fakes give neither. They also ignore
// preconditions and dry runs, so whatever relies on those must ask this first.
func FromRealServer(obj metav1.Object) bool {
	return fakes.HonorsWriteOptions(obj) && fakes.RunsControllers(obj)
}
