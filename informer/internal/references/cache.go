// Package references runs one watch for each object that some referrer names. It is the machinery of
// informer.Referenced, whose comments state the contract.
package references

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/informer/internal/source"
	"github.com/oarlock-go/oarlock/informer/internal/watchset"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/selector"
)

var errZero = errors.New("the informer was not made by NewReferenced")

// A Cache has the objects that are referred to. The zero value refuses to run and to read.
type Cache struct {
	Of            source.Resource
	ClusterScoped bool
	Transform     cache.TransformFunc
	MaxRetryDelay time.Duration
	Referrers     enqueue.Source
	TargetsOf     func(referrer any) ([]enqueue.Target, error)
	Changed       func(old, updated metav1.Object) bool
	Add           func(referrer types.NamespacedName)

	Watches watchset.Set[types.NamespacedName, *objectWatch] // its problems are by referrer
	opening chan struct{}                                    // a semaphore; see maxOpening

	// mu guards targets, and is held for every change of the watches and of their referrers.
	mu      sync.Mutex
	targets map[types.NamespacedName][]types.NamespacedName // by referrer
}

// Init prepares a Cache whose fields say what it watches, and whom it tells.
func (c *Cache) Init(name string) {
	c.Watches.Init(name)
	c.opening, c.targets = make(chan struct{}, maxOpening), map[types.NamespacedName][]types.NamespacedName{}
}

// Run follows the referrers until ctx ends, and returns when all its watches have closed.
func (c *Cache) Run(ctx context.Context) {
	logger := klog.FromContext(ctx)
	if c.Referrers == nil {
		logger.Error(errZero, "Informer cannot run")
		return
	}
	c.Watches.Run(ctx, func() error {
		handle, err := c.Referrers.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { c.referrerChanged(logger, obj) },
			UpdateFunc: func(_, obj any) { c.referrerChanged(logger, obj) },
			DeleteFunc: func(obj any) {
				if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
					c.setTargets(logger, name.AsNamespacedName(), nil, nil)
				}
			},
		}, cache.HandlerOptions{Logger: &logger})
		if err != nil {
			err = fmt.Errorf("watch %s: referrers: %w", c.Watches.Name(), err)
			logger.Error(err, "Referrers will not be woken")
			return err
		}
		if cache.WaitFor(ctx, "", handle.HasSyncedChecker()) {
			c.Watches.Known.Set()
		}
		<-ctx.Done()
		if err := c.Referrers.RemoveEventHandler(handle); err != nil {
			logger.Error(err, "Failed to remove event handler", "for", c.Watches.Name())
		}
		return nil
	})
}

// Get returns an object from its watch, or from the server if it has none.
func (c *Cache) Get(ctx context.Context, key types.NamespacedName) (runtime.Object, error) {
	if c.Referrers == nil {
		return nil, fmt.Errorf("read %q: %w", key, errZero)
	}
	obj, err := c.get(ctx, key)
	if found, ok := obj.(metav1.Object); ok && c.ClusterScoped && found.GetNamespace() != "" {
		return nil, fmt.Errorf("read %s %q: the option ClusterScoped is set, but the kind has namespaces", c.Of.GroupResource(), key.Name)
	}
	return obj, err
}

func (c *Cache) get(ctx context.Context, key types.NamespacedName) (obj runtime.Object, err error) {
	for read := false; ; read = true {
		// A watch that opens during the read from the server may be a little behind it. Its answer is then
		// the one to return, or the next Get would go back in time.
		if w, ok := c.Watches.Get(key); ok {
			if obj, err := w.get(ctx, key); !errors.Is(err, errWatchStopped) {
				return obj, err
			}
		}
		if read {
			return obj, err
		}
		obj, err = c.readFromServer(ctx, key)
	}
}

func (c *Cache) readFromServer(ctx context.Context, key types.NamespacedName) (obj runtime.Object, _ error) {
	lw, err := c.listWatch(key)
	if err == nil {
		obj, err = lw.ReadObject(ctx, key.Name)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s %q: %w", c.Of.GroupResource(), key, readiness.HideNotFound(err))
	case obj == nil:
		return nil, apierrors.NewNotFound(c.Of.GroupResource(), key.Name)
	}
	return obj, nil
}

// listWatch refuses an empty namespace or name, either of which would widen the scope to other objects.
func (c *Cache) listWatch(key types.NamespacedName) (*listwatch.ListWatch, error) {
	switch {
	case c.ClusterScoped && (key.Namespace != "" || key.Name == ""):
		return nil, errors.New("the kind is cluster-scoped, so it needs a name and no namespace")
	case !c.ClusterScoped && (key.Namespace == "" || key.Name == ""):
		return nil, errors.New("it needs a namespace and a name")
	}
	named, err := source.NewScope(c.Of.GroupResource(), key.Namespace, "", selector.ForName(key.Name))
	if err != nil {
		return nil, err
	}
	objects := c.Of.In(named, nil)
	open := objects.Watch
	objects.Watch = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		select {
		case c.opening <- struct{}{}:
			defer func() { <-c.opening }()
			return open(ctx, opts)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return listwatch.New(objects, c.Transform, c.MaxRetryDelay), nil
}

// List returns the cached objects.
func List[T any](c *Cache) (objects []T) {
	for key, w := range c.Watches.All() {
		if obj, exists := w.stored(cache.NamespacedNameAsObjectName(key)).(T); exists {
			objects = append(objects, obj)
		}
	}
	return objects
}

// WaitForSync is a [readiness.Wait].
func (c *Cache) WaitForSync(ctx context.Context) (final bool, err error) {
	if c.Referrers == nil {
		return true, fmt.Errorf("wait for sync: %w", errZero)
	}
	return c.Watches.WaitForSync(ctx)
}

var errNotByName = fmt.Errorf("%w: a Target has Labels or a Scope, but must be given by name alone", errors.ErrUnsupported)

func (c *Cache) referrerChanged(logger klog.Logger, obj any) {
	name, err := cache.ObjectToName(obj)
	if err != nil {
		return
	}
	referrer := name.AsNamespacedName()
	targets, mistake := c.TargetsOf(obj)
	named := make(map[types.NamespacedName]bool, len(targets))
	for _, target := range targets {
		if target.Scope != "" || !object.IsNil(target.Labels) && !labels.MatchesNothing(target.Labels) {
			mistake = errNotByName
		}
		if target.Name != "" && target.Scope == "" {
			if target.Namespace == "" && !c.ClusterScoped {
				target.Namespace = referrer.Namespace
			}
			named[types.NamespacedName{Namespace: target.Namespace, Name: target.Name}] = true
		}
	}

	// The referrer may have been reconciled already, and the target may have changed since.
	if gained := c.setTargets(logger, referrer, named, mistake); gained {
		c.wake(referrer)
	}
}

// setTargets replaces a referrer's targets, and opens and closes watches to match. It logs a mistake in
// the references only if the referrer had none before.
func (c *Cache) setTargets(logger klog.Logger, referrer types.NamespacedName, named map[types.NamespacedName]bool, mistake error) (gained bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var watched []types.NamespacedName
	for key := range named {
		w, ok := c.Watches.Get(key)
		if !ok {
			lw, err := c.listWatch(key)
			if err != nil {
				mistake = fmt.Errorf("target %q: %w", key, err)
				continue
			}
			w = &objectWatch{ListWatch: lw, owner: c, name: key.Name, listed: make(chan struct{}), referrers: map[types.NamespacedName]struct{}{}}
			lw.SetStore(w.listed, w.stored)
			c.Watches.Add(key, w)
		}
		_, had := w.referrers[referrer]
		w.referrers[referrer], watched, gained = struct{}{}, append(watched, key), gained || !had
	}
	for _, key := range c.targets[referrer] {
		if w, ok := c.Watches.Get(key); ok && !named[key] {
			if delete(w.referrers, referrer); len(w.referrers) == 0 {
				c.Watches.Remove(key)
			}
		}
	}
	if c.targets[referrer] = watched; len(watched) == 0 {
		delete(c.targets, referrer)
	}

	if mistake != nil {
		mistake = fmt.Errorf("watch %s: referrer %q: %w", c.Watches.Name(), cache.NamespacedNameAsObjectName(referrer), mistake)
	}
	if had := c.Watches.SetProblem(referrer, mistake); mistake != nil && !had {
		logger.Error(mistake, "A reference cannot be watched")
	}
	return gained
}

// wake drops the events that were already on their way when the context ended.
func (c *Cache) wake(referrer types.NamespacedName) {
	if c.Watches.Context().Err() == nil {
		c.Add(referrer)
	}
}
