package inventory

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/retry"
)

// revisionPrefix versions the revision, which is only ever compared for equality.
const revisionPrefix = "v1-"

// ErrConcurrentRun means that another run changed the inventory during this one.
var ErrConcurrentRun = errors.New("another run changed the set at the same time")

// Store is one run's view of an inventory.
type Store struct {
	Record
	// Object is the ConfigMap as last read or written, or nil if there is none.
	Object *unstructured.Unstructured

	name   types.NamespacedName
	client dynamic.ResourceInterface
	budget *retry.Budget
	dryRun bool

	existed    bool // at the start of the run
	overlapped bool // another run has changed the inventory since then
}

// Load reads an inventory, which need not exist. In a dry run the Store writes nothing.
func Load(ctx context.Context, client dynamic.Interface, name types.NamespacedName, budget *retry.Budget, dryRun bool) (*Store, error) {
	configMaps := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
	s := &Store{name: name, client: configMaps.Namespace(name.Namespace), budget: budget, dryRun: dryRun}
	if err := budget.Do(ctx, func() error { return s.read(ctx) }); err != nil {
		return nil, fmt.Errorf("read inventory ConfigMap %s: %w", name, err)
	}
	s.existed = s.Object != nil
	return s, nil
}

func (s *Store) read(ctx context.Context) error {
	parent, err := s.client.Get(ctx, s.name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		s.Object, s.Record = nil, NewRecord()
		s.Namespaces.Insert(s.name.Namespace)
		return nil
	}
	if err != nil {
		return err
	}
	record, err := decode(parent)
	if err == nil {
		s.Object, s.Record = parent, record
	}
	return err
}

// Add records more kinds, namespaces and Jobs. That is safe even if another run
// has changed the inventory, so it merges with such a change.
func (s *Store) Add(ctx context.Context, more Record) error {
	return s.update(ctx, false, func(next *Record) { next.merge(more) })
}

// Remove drops kinds, namespaces and Jobs. It fails with ErrConcurrentRun if
// another run has changed the inventory, since that run may depend on them.
func (s *Store) Remove(ctx context.Context, unused Record) error {
	err := s.update(ctx, false, func(next *Record) {
		if !s.overlapped {
			next.Kinds, next.Namespaces = next.Kinds.Difference(unused.Kinds), next.Namespaces.Difference(unused.Namespaces)
			maps.DeleteFunc(next.Jobs, func(job, _ string) bool { return unused.Jobs[job] != "" })
		}
	})
	return cmp.Or(err, s.overlapError())
}

// Commit follows a run's writes, and fails with ErrConcurrentRun if another run
// has changed or deleted the inventory since Load. That run may have dropped the
// kinds and namespaces that this one wrote to, so Commit records them again.
//
// If members were changed it also replaces the revision, which makes the runs
// that are still going notice this one. A first install has no revision.
func (s *Store) Commit(ctx context.Context, written Record, changed bool) error {
	if s.dryRun {
		return nil
	}
	revision := revisionPrefix + rand.Text()
	err := s.update(ctx, true, func(next *Record) {
		next.merge(written)
		if changed && s.existed || s.overlapped {
			next.revision = revision
		}
	})
	return cmp.Or(err, s.overlapError())
}

// Restore records places that were dropped while another run was writing to them.
func (s *Store) Restore(ctx context.Context, places Record) error {
	s.overlapped = true
	return s.Commit(ctx, places, true)
}

func (s *Store) overlapError() error {
	if !s.overlapped {
		return nil
	}
	return fmt.Errorf("check inventory ConfigMap %s: %w", s.name, ErrConcurrentRun)
}

// update stores a change, if it is one. After a conflict it calls change again on the newer record.
func (s *Store) update(ctx context.Context, reread bool, change func(next *Record)) error {
	var sent *Record // a write whose answer was lost may have been stored
	err := s.budget.Do(ctx, func() error {
		if reread {
			expected := s.Record
			if err := s.read(ctx); err != nil {
				return err
			}
			if !s.equal(expected) && (sent == nil || !s.equal(*sent)) {
				s.overlapped = true
			}
		}
		reread = true
		next := s.Clone()
		change(&next)
		next.Namespaces.Insert(s.name.Namespace)
		if !next.equal(s.Record) && !s.dryRun {
			sent = &next
			written, err := s.write(ctx, next, nil)
			if apierrors.IsNotFound(err) && s.Object != nil {
				return retry.Again(err) // Another run has deleted it.
			}
			if err != nil {
				return err
			}
			klog.FromContext(ctx).V(2).Info("Recorded the inventory", "configMap", klog.KObj(written))
			s.Object = written
		}
		s.Record = next
		return nil
	})
	if err != nil {
		return fmt.Errorf("write inventory ConfigMap %s: %w", s.name, err)
	}
	return nil
}

// CheckCreate asks the server, in a dry run, whether the inventory could be created.
func (s *Store) CheckCreate(ctx context.Context) error {
	err := s.budget.Do(ctx, func() error {
		_, err := s.write(ctx, s.Record, []string{metav1.DryRunAll})
		return err
	})
	if err != nil {
		return fmt.Errorf("write inventory ConfigMap %s: %w", s.name, err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, record Record, dryRun []string) (*unstructured.Unstructured, error) {
	annotations, err := record.annotations(s.name.Namespace)
	if err != nil {
		return nil, err
	}
	metadata := map[string]any{"annotations": annotations}
	if s.Object == nil {
		maps.DeleteFunc(annotations, func(_ string, value any) bool { return value == nil })
		parent := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}}
		parent.SetNamespace(s.name.Namespace)
		parent.SetName(s.name.Name)
		parent.SetLabels(map[string]string{IDLabel: ID(s.name.Namespace, s.name.Name)})
		return s.client.Create(ctx, parent, metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun})
	}
	metadata["resourceVersion"] = s.Object.GetResourceVersion()
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	return s.client.Patch(ctx, s.name.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun})
}

// Delete removes the inventory, unless another run has written it meanwhile.
func (s *Store) Delete(ctx context.Context) error {
	if s.dryRun {
		return nil
	}
	opts := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		UID: new(s.Object.GetUID()), ResourceVersion: new(s.Object.GetResourceVersion()),
	}}
	err := s.budget.Do(ctx, func() error {
		err := s.client.Delete(ctx, s.name.Name, opts)
		if apierrors.IsConflict(err) {
			return retry.Never(fmt.Errorf("%w: %w", ErrConcurrentRun, err))
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete inventory ConfigMap %s: %w", s.name, err)
	}
	return nil
}
