package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Store is one run's view of an inventory.
type Store struct {
	Record
	// Object is the ConfigMap as last read or written, or nil if there is none.
	Object *unstructured.Unstructured

	// IsNew means that there was no inventory at Load, and so no member either.
	IsNew bool
	// ID is the value of the members' label.
	ID   string
	Name types.NamespacedName
	// Unblock, if set, sees the error of each refused write, and may mark it as transient.
	Unblock func(context.Context, error) error

	client *cluster.Client
	dryRun bool

	overlapped bool    // another run has changed the inventory since Load
	sent       *Record // the last write, which may have been stored even if it failed
}

// Resource is the resource of an inventory.
var Resource = corev1.SchemeGroupVersion.WithResource("configmaps")

// Load reads the inventory of a set, which need not exist. In a dry run the Store writes nothing.
func Load(ctx context.Context, c *cluster.Client, namespace, set string, dryRun bool) (*Store, error) {
	name := types.NamespacedName{Namespace: namespace, Name: NamePrefix + set}
	s := &Store{ID: ID(namespace, name.Name), Name: name, client: c, dryRun: dryRun}
	return s, s.Reload(ctx)
}

// Reload starts the run's view afresh. It must come before the run's first write.
func (s *Store) Reload(ctx context.Context) error {
	err := s.attempt(ctx, "read", s.read)
	s.IsNew = s.Object == nil
	return err
}

func (s *Store) read(ctx context.Context) error {
	parent, err := s.client.Get(ctx, Resource, s.Name.Namespace, s.Name.Name)
	if err != nil {
		return absence.Doubt(err)
	}
	if parent == nil {
		s.Object, s.Record = nil, NewRecord()
		s.Namespaces.Insert(s.Name.Namespace)
		return nil
	}
	record, err := decode(parent)
	if err == nil {
		s.Object, s.Record = parent, record
	}
	return err
}

// update stores a change, if it is one. After a conflict it calls change again on the newer record.
func (s *Store) update(ctx context.Context, reread bool, change func(next *Record)) error {
	return s.attempt(ctx, "write", func(ctx context.Context) error {
		if reread {
			expected := s.Record
			if err := s.read(ctx); err != nil {
				return err
			}
			s.overlapped = s.overlapped || !s.equal(expected) && (s.sent == nil || !s.equal(*s.sent))
		}
		reread = true
		next := s.Clone()
		change(&next)
		next.Namespaces.Insert(s.Name.Namespace)
		if next.equal(s.Record) || s.dryRun {
			s.Record = next
			return nil
		}
		return s.replace(ctx, next)
	})
}

func (s *Store) replace(ctx context.Context, next Record) error {
	s.sent = &next
	written, err := s.write(ctx, next, nil)
	switch {
	case err == nil:
		klog.FromContext(ctx).V(2).Info("Recorded the inventory", "configMap", klog.KObj(written))
		if stored, err := decode(written); err == nil && !stored.equal(next) { // A fake ignores the precondition.
			s.overlapped, next = true, stored
		}
		s.Object, s.Record = written, next
	case apierrors.IsNotFound(err) && s.Object != nil:
		return retry.Transient(err) // Another run has deleted it.
	case !apierrors.IsConflict(err) && !s.overlapped && next.sameMembers(s.Record):
		// A new revision only warns other runs. It is not worth failing for, as it would
		// if the run has just installed a webhook for ConfigMaps whose pods are starting.
		klog.FromContext(ctx).V(2).Info("Could not replace the inventory's revision", "err", err)
		return nil
	case s.Unblock != nil:
		return s.Unblock(ctx, err)
	}
	return err
}

// CheckCreate asks the server, in a dry run, whether the inventory could be created.
func (s *Store) CheckCreate(ctx context.Context) error {
	return s.attempt(ctx, "write", func(ctx context.Context) error {
		_, err := s.write(ctx, s.Record, []string{metav1.DryRunAll})
		return err
	})
}

func (s *Store) write(ctx context.Context, record Record, dryRun []string) (*unstructured.Unstructured, error) {
	client, annotations := s.client.Resource(Resource).Namespace(s.Name.Namespace), record.annotations(s.Name.Namespace)
	metadata := map[string]any{"annotations": annotations}
	if s.Object == nil {
		maps.DeleteFunc(annotations, func(_ string, value any) bool { return value == nil })
		parent := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}}
		parent.SetNamespace(s.Name.Namespace)
		parent.SetName(s.Name.Name)
		parent.SetLabels(map[string]string{IDLabel: s.ID})
		return client.Create(ctx, parent, metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun})
	}
	metadata["resourceVersion"] = s.Object.GetResourceVersion()
	body := map[string]any{"metadata": metadata}
	if len(record.Jobs) > 0 && s.checkAnnotations(record) != nil {
		body["data"] = map[string]any{jobsKey: annotations[jobsAnnotation]}
		delete(annotations, jobsAnnotation) // It stays as it is, for releases that read nothing else.
	} else if overflow(s.Object) != "" {
		body["data"] = map[string]any{jobsKey: nil}
	}
	for key, stored := range s.Object.GetAnnotations() {
		if annotations[key] == stored {
			delete(annotations, key)
		}
	}
	patch, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, s.Name.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun})
}

// Delete removes the inventory, unless another run has written it meanwhile.
func (s *Store) Delete(ctx context.Context) error {
	if s.dryRun {
		return nil
	}
	return s.attempt(ctx, "delete", func(ctx context.Context) error {
		_, err := deletion.Exactly(ctx, s.client.Objects(Resource, s.Name.Namespace), s.Object, metav1.DeleteOptions{})
		if apierrors.IsConflict(err) {
			return retry.Final(fmt.Errorf("%w: %w", ErrConcurrentRun, err))
		}
		return err
	})
}

// attempt retries request, and names the inventory in its error.
func (s *Store) attempt(ctx context.Context, verb string, request func(context.Context) error) error {
	if err := s.client.Budget.DoWithContext(ctx, request); err != nil {
		return fmt.Errorf("%s inventory ConfigMap %s: %w", verb, s.Name, err)
	}
	return nil
}

// ErrConcurrentRun means that another run changed the inventory during this one.
var ErrConcurrentRun = errors.New("another run changed the set at the same time")

// Add records more kinds, namespaces and Jobs. That is safe even if another run
// has changed the inventory, so it merges with such a change.
func (s *Store) Add(ctx context.Context, more Record) error {
	return s.update(ctx, false, func(next *Record) { next.Merge(more) })
}

// Remove drops kinds, namespaces and Jobs. It fails with ErrConcurrentRun if
// another run has changed the inventory, since that run may depend on them.
func (s *Store) Remove(ctx context.Context, unused Record) error {
	err := s.update(ctx, false, func(next *Record) {
		if !s.overlapped {
			*next = next.Without(unused)
		}
	})
	return cmp.Or(err, s.Overlap())
}

// SetRelease is Add that also replaces the release, which may be nil. It fails
// with ErrConcurrentRun if another run has changed the inventory, and leaves that run's release.
func (s *Store) SetRelease(ctx context.Context, more Record, release *Release) error {
	err := s.update(ctx, false, func(next *Record) {
		if next.Merge(more); !s.overlapped {
			next.Release = release
		}
	})
	return cmp.Or(err, s.Overlap())
}

// ExpectInstall makes the next run an install.
func (s *Store) ExpectInstall(ctx context.Context) error {
	return s.SetRelease(ctx, Record{}, &Release{Event: order.Install})
}

// SetHook records the state of one hook of the release.
func (s *Store) SetHook(ctx context.Context, hook string, state HookState) error {
	return s.SetRelease(ctx, Record{}, cmp.Or(s.Release, &Release{}).With(hook, state))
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
	revision := newRevision()
	err := EvenIfCancelled(ctx, func(ctx context.Context) error {
		return s.update(ctx, true, func(next *Record) {
			next.Merge(written)
			if changed && !s.IsNew || s.overlapped {
				next.revision = revision
			}
		})
	})
	return cmp.Or(err, s.Overlap())
}

// Restore records the kinds and namespaces that were dropped while another run was writing to them.
func (s *Store) Restore(ctx context.Context, dropped Record) error {
	s.overlapped = true
	return s.Commit(ctx, dropped, true)
}

// EvenIfCancelled gives a cancelled run a little longer for a write that must not be lost.
func EvenIfCancelled(ctx context.Context, write func(context.Context) error) error {
	err := write(ctx)
	if err == nil || ctx.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return write(ctx)
}

// Overlap returns ErrConcurrentRun once this run has noticed another. The Record may then be the other's.
func (s *Store) Overlap() error {
	if !s.overlapped {
		return nil
	}
	return fmt.Errorf("check inventory ConfigMap %s: %w", s.Name, ErrConcurrentRun)
}
