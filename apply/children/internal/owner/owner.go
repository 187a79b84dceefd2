// Package owner reads a Set's owner from the server before a write, and changes its finalizers. The caller's copy
// comes from a cache, and a pass on an outdated copy would remove what a later state of the owner asked for.
package owner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/internal/absence"
)

// State is what is known of the owner.
type State struct {
	Terminating  bool // it is being deleted, or has gone
	Orphaning    bool // it is being deleted without its dependents
	HasFinalizer bool // other than the garbage collector's
	Outdated     bool // the caller's copy no longer says what the owner asks for
	Replaced     bool // another object has its name
	Unknown      bool // it is absent, and the caller gave only its name
}

// StateOf returns what one copy of the owner says by itself.
func StateOf(owner metav1.Object) State {
	terminating := owner.GetDeletionTimestamp() != nil
	return State{
		Terminating:  terminating,
		Orphaning:    terminating && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents),
		HasFinalizer: slices.ContainsFunc(owner.GetFinalizers(), isOrdinary),
	}
}

// Compare judges the caller's copy by the server's, which is nil if there is none.
func Compare(given, live apply.Object) State {
	if live == nil {
		// An owner without a resourceVersion was never read from the server, as in a unit test, so it has not been deleted.
		state := StateOf(given)
		state.Outdated = !state.Terminating && given.GetResourceVersion() != ""
		state.Terminating, state.Unknown = state.Terminating || state.Outdated, given.GetUID() == ""
		return state
	}
	if given.GetUID() != "" && given.GetUID() != live.GetUID() {
		return State{Terminating: true, Replaced: true}
	}
	state := StateOf(live)
	// A caller who found no owner in its cache may clean up by name, while the server has a new one.
	state.Replaced = given.GetUID() == "" && live.GetUID() != "" && !state.Terminating
	state.Outdated = given.GetGeneration() != 0 && given.GetGeneration() < live.GetGeneration() ||
		given.GetResourceVersion() != "" && given.GetResourceVersion() != live.GetResourceVersion() && !sameWishes(given, live)
	return state
}

// sameWishes compares what a generation does not cover. It leaves out the status and the finalizers, which a pass itself writes.
func sameWishes(given, live apply.Object) bool {
	annotations := func(obj apply.Object) map[string]string {
		all := maps.Clone(obj.GetAnnotations())
		delete(all, corev1.LastAppliedConfigAnnotation) // caches often drop it
		return all
	}
	content := func(obj apply.Object) map[string]any {
		all := maps.Clone(fieldsOf(obj))
		for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(all, field)
		}
		return all
	}
	return maps.Equal(given.GetLabels(), live.GetLabels()) && maps.Equal(annotations(given), annotations(live)) &&
		(live.GetGeneration() != 0 || reflect.DeepEqual(content(given), content(live)))
}

// sameStatus reports whether the caller's copy has the server's status, or was never read from a server.
func sameStatus(given, live apply.Object) bool {
	return given.GetResourceVersion() == "" || given.GetResourceVersion() == live.GetResourceVersion() ||
		reflect.DeepEqual(fieldsOf(given)["status"], fieldsOf(live)["status"])
}

func fieldsOf(obj apply.Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	return fields
}

// A Reader reads one owner during one pass. It is safe for concurrent use.
type Reader struct {
	mark.Owner
	Object  apply.Object // the caller's copy
	Cluster apply.Cluster

	WroteStatus atomic.Bool // this pass has made the server's status what it holds to be true

	mu   sync.Mutex
	last *State       // nil until the pass has read or written the owner
	live apply.Object // the server's answer then; nil if the owner was absent
}

// ReadToDelete is Read before a step that no later pass can undo. The caller may have decided on
// that step by the owner's status, so here a copy with an earlier status is outdated too.
func (r *Reader) ReadToDelete(ctx context.Context, fresh bool) (State, error) {
	state, err := r.Read(ctx, fresh)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.live != nil && !r.WroteStatus.Load() && !sameStatus(r.Object, r.live) {
		state.Outdated, r.last.Outdated = true, true
	}
	return state, err
}

// Read returns the owner's state on the server. Unless fresh is set, an earlier read of this pass will do.
func (r *Reader) Read(ctx context.Context, fresh bool) (State, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last != nil && !fresh {
		return *r.last, nil
	}
	return r.read(ctx)
}

// read needs r.mu.
func (r *Reader) read(ctx context.Context) (State, error) {
	live, err := r.Cluster.Client(r.Object, r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		absent := absence.Proven(err, r.Name)
		if !absent {
			absent, err = find.KindIsAbsent(ctx, r.Cluster, r.Kind.WithVersion(r.Version), absence.Doubt(err))
		}
		if live = nil; !absent {
			return State{}, fmt.Errorf("read the owner, %s: %w", r.Describe(), err)
		}
	}
	r.last, r.live = new(Compare(r.Object, live)), live
	return *r.last, nil
}

// Err returns why a pass may not write, given the owner's state, or nil if it may.
func (r *Reader) Err(state State) error {
	switch {
	case state.Replaced:
		return fmt.Errorf("another %s has taken the owner's place: its UID is not %q", r.Describe(), r.UID)
	case state.Outdated:
		return apierrors.NewConflict(schema.GroupResource{Group: r.Kind.Group, Resource: r.Kind.Kind}, r.Name,
			errors.New("the owner has changed since this pass's copy of it was read; reconcile it again"))
	}
	return nil
}

// FoundOutdated returns the error of [Reader.Err] if this pass has found a live owner to be ahead of its copy. It makes no request.
func (r *Reader) FoundOutdated() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil || !r.last.Outdated || r.last.Terminating {
		return nil
	}
	return r.Err(*r.last)
}
