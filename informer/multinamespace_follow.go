package informer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/internal/object"
)

// A follower keeps a MultiNamespace's set equal to the namespaces that match a selector.
type follower struct {
	namespaces *Informer[*corev1.Namespace]
	handle     cache.ResourceEventHandlerRegistration
	unopened   map[string]error // namespaces for which open failed; guarded by MultiNamespace.readMu
}

// FollowNamespaces makes the set the namespaces whose labels match selector, as these come and go. Call it
// once, before RunWithContext and instead of SetNamespaces. For all namespaces, pass labels.Everything().
//
// Until the namespaces have been listed, a read from any of them fails with [ErrNotSynced].
//
// It needs list and watch on namespaces, which only a ClusterRole can give. A namespace that is being deleted
// stays in the set until it is gone, so that finalizers can still be removed.
func (m *MultiNamespace[T]) FollowNamespaces(c kubernetes.Interface, selector labels.Selector) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.open == nil:
		return errZeroMultiNamespace
	case object.IsNil(selector):
		return fmt.Errorf("watch %s: the namespace selector is nil", m.name)
	case m.follower != nil || m.namespaces.Context() != nil || len(m.namespaces.All()) > 0:
		return fmt.Errorf("watch %s: call FollowNamespaces once, before RunWithContext and instead of SetNamespaces", m.name)
	}
	namespaces, err := NewInformer(c, &corev1.Namespace{}, WatchOptions{Labels: selector, MaxRetryDelay: m.opts.MaxRetryDelay, Transform: keepNameAndLabels})
	if err != nil {
		return err
	}
	// The server sends only matches, but a fake sends every namespace.
	update := func(ns *corev1.Namespace) { m.follow(ns.Name, selector.Matches(labels.Set(ns.Labels))) }
	handle, err := namespaces.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Namespace]{
		AddFunc:    update,
		UpdateFunc: func(_, ns *corev1.Namespace) { update(ns) },
		DeleteFunc: func(deleted cache.DeletedObject[*corev1.Namespace]) { m.follow(deleted.GetName(), false) },
	})
	if err != nil {
		return fmt.Errorf("watch %s: %w", m.name, err)
	}
	m.readMu.Lock()
	defer m.readMu.Unlock()
	m.follower = &follower{namespaces: namespaces, handle: handle, unopened: map[string]error{}}
	return nil
}

func keepNameAndLabels(obj any) (any, error) {
	ns := obj.(*corev1.Namespace)
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name, Labels: ns.Labels}}, nil
}

func (m *MultiNamespace[T]) follow(name string, matches bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var openErr error
	switch _, watched := m.namespaces.Get(name); {
	case m.isStopping():
	case !matches:
		m.removeNamespace(name)
	case !watched:
		var w *namespaceWatch[T]
		if w, openErr = m.openNamespace(name); openErr == nil {
			m.namespaces.Add(name, w)
		}
	}

	m.readMu.Lock()
	defer m.readMu.Unlock()
	if m.follower.unopened[name] = openErr; openErr == nil {
		delete(m.follower.unopened, name)
	}
}

func (m *MultiNamespace[T]) runFollower(ctx context.Context) {
	f := m.follower
	m.goroutines.Go(func() { f.namespaces.RunWithContext(ctx) })
	m.goroutines.Go(func() {
		select {
		case <-f.handle.HasSyncedChecker().Done():
			close(m.setKnown)
		case <-ctx.Done():
		}
	})
}

func (m *MultiNamespace[T]) currentFollower() *follower {
	m.readMu.RLock()
	defer m.readMu.RUnlock()
	return m.follower
}

// whyNotJoined says why a namespace that may match the selector is not in the set. It returns nil for one
// that is known not to belong there.
func (m *MultiNamespace[T]) whyNotJoined(namespace string, setKnown bool) error {
	m.readMu.RLock()
	defer m.readMu.RUnlock()
	switch f := m.follower; {
	case f == nil:
		return nil
	case !setKnown:
		return whyNotSynced(f.namespaces.name, f.namespaces.listWatch.Status())
	default:
		return f.unopened[namespace]
	}
}

// followErrors says why the set may not be the namespaces that match.
func (m *MultiNamespace[T]) followErrors() []error {
	f := m.currentFollower()
	if f == nil {
		return nil
	}
	err := f.namespaces.Err()
	if err == nil && !isClosed(m.setKnown) {
		err = fmt.Errorf("watch %s: the informer has not synced yet", f.namespaces.name)
	}
	return append(m.unopenedErrors(), err)
}

func (m *MultiNamespace[T]) unopenedErrors() []error {
	m.readMu.RLock()
	defer m.readMu.RUnlock()
	if m.follower == nil {
		return nil
	}
	return slices.Collect(maps.Values(m.follower.unopened))
}
