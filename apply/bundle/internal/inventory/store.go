package inventory

import (
	"context"
	"encoding/json"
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

// Store is one run's view of an inventory.
type Store struct {
	Record
	// Object is the ConfigMap as last read or written, or nil if there is none.
	Object *unstructured.Unstructured

	name   types.NamespacedName
	client dynamic.ResourceInterface
	budget *retry.Budget
	dryRun bool
}

// Load reads an inventory, which need not exist. In a dry run the Store writes nothing.
func Load(ctx context.Context, client dynamic.Interface, name types.NamespacedName, budget *retry.Budget, dryRun bool) (*Store, error) {
	configMaps := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
	s := &Store{name: name, client: configMaps.Namespace(name.Namespace), budget: budget, dryRun: dryRun}
	if err := budget.Do(ctx, func() error { return s.read(ctx) }); err != nil {
		return nil, fmt.Errorf("read inventory ConfigMap %s: %w", name, err)
	}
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

// Update stores a change, if it is one. After a conflict it calls change again on the newer record.
func (s *Store) Update(ctx context.Context, change func(Record)) error {
	stale := false
	err := s.budget.Do(ctx, func() error {
		if stale {
			if err := s.read(ctx); err != nil {
				return err
			}
		}
		stale = true
		next := s.Clone()
		change(next)
		next.Namespaces.Insert(s.name.Namespace)
		same := next.Kinds.Equal(s.Kinds) && next.Namespaces.Equal(s.Namespaces) && maps.Equal(next.Jobs, s.Jobs)
		if !same && !s.dryRun {
			written, err := s.write(ctx, next, nil)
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
			return retry.Never(fmt.Errorf("another run has changed it: %w", err))
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete inventory ConfigMap %s: %w", s.name, err)
	}
	return nil
}
