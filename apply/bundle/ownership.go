package bundle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// KeepAnnotation marks an object that is never pruned, deleted or recreated,
// with any value but "false". It is read from the live object, so it can come
// from the manifest or be added by hand. Helm's "helm.sh/resource-policy: keep"
// does the same.
const KeepAnnotation = "oarlock-go.github.io/keep"

func isMarkedKeep(obj *unstructured.Unstructured) bool {
	annotations := obj.GetAnnotations()
	value, ok := annotations[KeepAnnotation]
	return ok && value != "false" || annotations["helm.sh/resource-policy"] == "keep"
}

func setOf(obj *unstructured.Unstructured) string {
	return text(obj.Object, "metadata", "labels", inventory.PartOfLabel)
}

// wroteLabel reports whether a bundle put the set's label on obj, as opposed to
// a controller or a person who copied it from a member.
func wroteLabel(obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == inventory.FieldManager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+inventory.PartOfLabel+`"`))
	})
}

// isChild knows that Endpoints get their Service's labels but no owner.
func isChild(obj *unstructured.Unstructured) bool {
	return (len(obj.GetOwnerReferences()) > 0 || obj.GetKind() == "Endpoints") && !wroteLabel(obj)
}

// mayRemove takes the label as proof only if a bundle wrote it, or the server does not say who did.
func (b *Bundle) mayRemove(live *unstructured.Unstructured) bool {
	return setOf(live) == b.id && (wroteLabel(live) || len(live.GetManagedFields()) == 0 && !isChild(live))
}

// mayWrite says why live cannot become m. It trusts the label more than
// mayRemove does, since the caller has named the object: that is how a set
// finds its members again after they were restored from a backup.
func (r *run) mayWrite(m *member, live *unstructured.Unstructured, adopt bool) error {
	var why string
	switch set := setOf(live); {
	case set == r.id && !isChild(live):
		return nil
	case set == r.id:
		why = "it only inherited the set's label from its parent"
	case set != "":
		why = "it belongs to another set, " + cmp.Or(r.setNames()[set], "whose inventory has the label "+inventory.IDLabel+"="+set)
	case live.GetLabels()[inventory.IDLabel] != "":
		why = "it is the inventory of another set"
	case !adopt:
		why = "it exists outside this set, and adopting was not asked for"
	case isMarkedKeep(live) && !isMarkedKeep(m.desired):
		why = "it is marked to be kept, and adopting it needs the same mark in the manifest"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", apply.ErrNotOwned, why)
}

// findSetNames maps the IDs of the cluster's bundles to "namespace/name". It
// only improves a message, so a caller who may not list them gets none.
func (b *Bundle) findSetNames(ctx context.Context) map[string]string {
	list, err := b.client.Resource(b.inventoryEntry().Resource).List(ctx, metav1.ListOptions{LabelSelector: inventory.IDLabel})
	if err != nil {
		return nil
	}
	names := map[string]string{}
	for _, parent := range list.Items {
		names[parent.GetLabels()[inventory.IDLabel]] = parent.GetNamespace() + "/" + strings.TrimPrefix(parent.GetName(), inventory.NamePrefix)
	}
	return names
}
