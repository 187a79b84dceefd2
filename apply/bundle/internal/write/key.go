package write

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// A new value in a Secret is an upgrade, and a live Secret that was edited or deleted cannot show whether a value is
// new. So the inventory holds a keyed digest of the Secrets. Each one's key is in a Secret of its own namespace.

// planKeys finds the Secrets whose change makes a hook due, and sets Keys.
func (w *Writer) planKeys(ctx context.Context, members []*plan.Member) (err error) {
	var keys []apply.Object
	value := map[string]map[string]string{}
	for _, m := range members {
		if w.Digest == "" || !m.Is("Secret") || m.Mapping == nil || m.Hook != nil && !m.Hook.At(order.Upgrade) {
			continue
		}
		if w.secrets = append(w.secrets, m); value[m.Namespace] == nil {
			value[m.Namespace] = map[string]string{plan.KeyField: rand.Text()}
			keys = append(keys, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: w.Inventory.Name.Name}, StringData: value[m.Namespace]})
		}
	}
	w.Keys, err = plan.Encode(keys, nil, func(apply.Object) apply.Options {
		return apply.Options{FieldManager: inventory.FieldManager, IfAbsent: []string{"data." + plan.KeyField}}
	})
	return cmp.Or(err, w.Resolve(ctx, w.Keys))
}

// findKeys fills in the Object of each key that exists. Applying the Secrets uses the same list, so it costs no request.
func (w *Writer) findKeys(ctx context.Context) (err error) {
	w.list(ctx, w.Keys)
	for _, key := range w.Keys {
		key.Object, err = w.Lister.Find(secretKind, key.Namespace, key.Name), cmp.Or(w.Lister.Listings[secretKind], &inventory.Listing{}).Err
	}
	return err
}

// writeKeys creates the keys for the Secrets that have had their turn. If the
// cluster does not allow a key, the run does without, and the next one compares by dry runs.
func (w *Writer) writeKeys(ctx context.Context) {
	for _, key := range w.Keys {
		pending := slices.ContainsFunc(w.secrets, func(m *plan.Member) bool { return m.Namespace == key.Namespace && !m.HasOutcome() })
		if w.event == "" || w.DryRun || pending || key.Object == nil && !w.Client.MayDelete(ctx, key.Resource, key.Namespace, key.Name) {
			continue
		}
		if w.Inventory.Add(ctx, plan.RecordOf([]*plan.Member{key})) == nil { // Its Secrets may all be hooks that were not due.
			w.applyMember(ctx, key)
		}
	}
}
