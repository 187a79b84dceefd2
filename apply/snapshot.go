package apply

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// snapshot is an existing object in the forms that decisions need. It is read-only.
type snapshot[T Object] struct {
	object   T
	content  map[string]any
	managers []metav1.ManagedFieldsEntry
	applied  fieldset.Set // what our last apply owns; nil if there is no record of one
}

func (r *request[T]) snapshot(obj T) (*snapshot[T], error) {
	content, err := encode.Live(obj)
	s := &snapshot[T]{object: obj, content: content, managers: obj.GetManagedFields()}
	s.applied = fieldset.Of(s.managers, r.isOurApply)
	return s, err
}

func (r *request[T]) isOurApply(entry metav1.ManagedFieldsEntry) bool {
	return r.isOurs(entry) && entry.Operation == metav1.ManagedFieldsOperationApply
}

func (r *request[T]) isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == r.opts.FieldManager && entry.Subresource == ""
}

// others returns the fields that would stay if our apply dropped them.
func (r *request[T]) others(managers []metav1.ManagedFieldsEntry) fieldset.Set {
	return fieldset.Of(managers, func(entry metav1.ManagedFieldsEntry) bool { return !r.isOurApply(entry) })
}
