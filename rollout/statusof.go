package rollout

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// StatusOf judges one object of any kind, typed or unstructured. It makes no
// request and leaves obj as it is, so obj may come straight from a cache. The
// verdict is only as fresh as obj: after a write, judge the object that the
// write returned, since a cache may still hold the previous, complete one.
//
// A failed rollout is a Status, not an error. An error means that obj cannot
// be read: it is nil, a list or only metadata, it is unstructured and has no
// kind, or a built-in kind has a field of the wrong type.
func StatusOf(obj runtime.Object) (Status, error) {
	s, err := verdict.Of(obj)
	if err != nil {
		return Status{}, objectError("judge", obj, err)
	}
	return publicStatus(s), nil
}
