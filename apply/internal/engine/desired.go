package engine

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
)

// Desired is what the caller wants, encoded. Its methods make no request, and do not change it.
type Desired struct {
	gvk     schema.GroupVersionKind
	body    map[string]any
	initial []initialPath
}

func newDesired(obj Object, opts Options) (Desired, error) {
	u, err := encode.Object(obj, opts.Scheme)
	if err != nil {
		return Desired{}, err
	}
	d := Desired{gvk: u.GroupVersionKind(), body: u.Object}
	d.initial, err = d.parseInitial(opts.Initial, obj)
	return d, err
}

// is reports whether the object has that kind, written like "Secret" or "Job.batch".
func (d Desired) is(groupKind string) bool {
	return d.gvk.GroupKind() == schema.ParseGroupKind(groupKind)
}

// SatisfiedBy reports whether an apply would leave live as it is. It needs no
// memory of earlier calls, and says no when in doubt.
func (d Desired) SatisfiedBy(live State) bool {
	otherVersion := slices.ContainsFunc(live.entries, func(entry metav1.ManagedFieldsEntry) bool {
		return live.manager.applied(entry) && entry.APIVersion != d.gvk.GroupVersion().String()
	})
	return !otherVersion && live.Applied.Satisfied(d.bodyFor(live), live.Content)
}

// bodyFor returns what to apply to an existing object, which leaves its initial fields alone.
func (d Desired) bodyFor(live State) map[string]any {
	if len(d.initial) == 0 {
		return d.body
	}
	body, all := runtime.DeepCopyJSON(d.body), live.Applied.Union(live.others())
	for _, path := range d.initial {
		path.Leave(body, live.Content, live.Applied, all)
	}
	return body
}

// replacementFor returns what to create in place of old: its initial fields keep their values.
func (d Desired) replacementFor(old State) map[string]any {
	body := runtime.DeepCopyJSON(d.body)
	for _, path := range d.initial {
		path.Copy(body, old.Content)
	}
	return body
}

// WithoutInitial returns the content that matters to an existing object. It must not be changed.
func (d Desired) WithoutInitial() map[string]any {
	if len(d.initial) == 0 {
		return d.body
	}
	body := runtime.DeepCopyJSON(d.body)
	for _, path := range d.initial {
		path.Remove(body)
	}
	return body
}
