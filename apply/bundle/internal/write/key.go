package write

import (
	"cmp"
	"context"
	"crypto/rand"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// A new value in a Secret is an upgrade, and a live Secret that was edited or deleted cannot show whether a value is
// new. So the inventory holds a keyed digest of the Secrets. Each one's key is in a Secret of its own namespace.

const keyField = "key-v1" // a stored format

// planKeys finds the Secrets whose change makes a hook due, and sets Keys.
func (w *Writer) planKeys(ctx context.Context, members []*plan.Member) (err error) {
	var keys []apply.Object
	value := map[string]map[string]string{}
	for _, m := range members {
		if w.Digest == "" || !m.Is("Secret") || m.Mapping == nil || m.Hook != nil && !m.Hook.At(order.Upgrade) {
			continue
		}
		if w.secrets = append(w.secrets, m); value[m.Namespace] == nil {
			value[m.Namespace] = map[string]string{keyField: rand.Text()}
			keys = append(keys, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: w.Inventory.Name.Name}, StringData: value[m.Namespace]})
		}
	}
	w.Keys, err = plan.Encode(keys, nil, func(apply.Object) apply.Options {
		return apply.Options{FieldManager: inventory.FieldManager, IfAbsent: []string{"data." + keyField}}
	})
	return cmp.Or(err, w.Resolve(ctx, w.Keys))
}

// readKeys fills in the Object of each key that exists.
func (w *Writer) readKeys(ctx context.Context) error {
	errs := make([]error, len(w.Keys))
	w.Client.InParallel(len(w.Keys), func(i int) {
		key := w.Keys[i]
		if err := w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
			key.Object, err = w.Client.Get(ctx, key.Resource, key.Namespace, key.Name)
			return err
		}); err != nil {
			errs[i] = key.Named("read", err)
		}
	}, func(int) {})
	return cmp.Or(errs...)
}

// writeKeys creates the keys that are absent.
func (w *Writer) writeKeys(ctx context.Context) error {
	if len(w.Keys) == 0 || w.DryRun {
		return nil
	}
	err := w.Inventory.Add(ctx, plan.RecordOf(w.Keys))
	for _, key := range w.Keys {
		if err == nil {
			w.applyMember(ctx, key)
			err = key.Err
		}
	}
	return err
}

// digestSecrets is empty if a key is missing, or none is needed.
func (w *Writer) digestSecrets() string {
	keys := map[string]string{}
	for _, key := range w.Keys {
		if key.Object != nil && cluster.StringAt(key.Object.Object, "data", keyField) != "" {
			keys[key.Namespace] = cluster.StringAt(key.Object.Object, "data", keyField)
		}
	}
	if len(keys) == 0 || len(keys) < len(w.Keys) {
		return ""
	}
	return plan.DigestSecrets(w.secrets, keys)
}
