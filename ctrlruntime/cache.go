package ctrlruntime

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oarlock-go/oarlock/apply"
)

// syncTimeout is how long after the first read of a kind calls wait for its informer. The cache
// itself would wait for ever on one that may not list. After it, callers turn to the server, which says why.
const syncTimeout = 30 * time.Second

// cachedCluster is a Cluster with a manager's cache.
type cachedCluster struct {
	cluster
	manager   manager.Manager
	cache     cache.Cache
	informers sync.Map // informerKey to *informerState
}

// informerKey names an informer. The cache has one for each Go type of a kind.
type informerKey struct {
	goType reflect.Type
	kind   schema.GroupVersionKind
}

type informerState struct {
	informer cache.Informer
	deadline time.Time
	indexed  apply.Cluster // reads the informer's indexer; nil for one over several namespaces, which has none
}

// synced starts the informer for example if need be, and waits for it.
func (c *cachedCluster) synced(ctx context.Context, example apply.Object) (*informerState, error) {
	key := informerKey{reflect.TypeOf(example), example.GetObjectKind().GroupVersionKind()}
	stored, ok := c.informers.Load(key)
	if !ok || stored.(*informerState).informer.IsStopped() { // RemoveInformer stops one
		informer, err := c.cache.GetInformer(ctx, newObject(example), cache.BlockUntilSynced(false))
		if err != nil {
			return nil, err
		}
		indexed, _ := apply.WithInformers(&c.cluster, map[apply.Object]apply.Informer{example: informer})
		stored = &informerState{informer: informer, deadline: time.Now().Add(syncTimeout), indexed: indexed}
		c.informers.Store(key, stored)
	}
	state := stored.(*informerState)
	if state.informer.HasSynced() {
		return state, nil
	}
	ctx, cancel := context.WithDeadline(ctx, state.deadline)
	defer cancel()
	select {
	case <-state.informer.HasSyncedChecker().Done():
		return state, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("the cache of %T has not synced: %w", example, ctx.Err())
	}
}

func (c *cachedCluster) GetCached(ctx context.Context, example apply.Object, name types.NamespacedName) (apply.Object, error) {
	state, err := c.synced(ctx, example)
	if err != nil {
		return nil, err
	}
	// The cache's Get would make a new object for each call. An informer that has an indexer is not limited to some namespaces.
	if indexed, ok := state.informer.(interface{ GetIndexer() toolscache.Indexer }); ok {
		item, found, err := indexed.GetIndexer().GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
		if !found && err == nil { // the kind may be cluster-scoped
			item, found, err = indexed.GetIndexer().GetByKey(name.Name)
		}
		if obj, ok := item.(apply.Object); ok && err == nil {
			return obj, nil
		} else if !found && err == nil {
			return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "object"}, name.Name)
		}
	}
	obj := newObject(example)
	return answer(obj, c.cache.Get(ctx, name, obj, client.UnsafeDisableDeepCopy))
}

func (c *cachedCluster) ListCached(ctx context.Context, example apply.Object, index apply.Index, value string) ([]apply.Object, error) {
	state, err := c.synced(ctx, example)
	if err != nil {
		return nil, err
	}
	// The cache's List copies each object into a list, which would be a quarter of a quiet reconcile.
	if state.indexed != nil {
		return state.indexed.ListCached(ctx, example, index, value)
	}
	field := completeField + index.Name
	opts := client.ListOptions{FieldSelector: fields.OneTermEqualSelector(field, value), UnsafeDisableDeepCopy: new(true)}
	objects, err := c.list(ctx, c.cache, example, opts)
	if err != nil {
		// If a concurrent call adds the index first, this fails and the lookup works.
		addErr := c.cache.IndexField(ctx, newObject(example), field, func(obj client.Object) []string { return index.Values(obj) })
		if objects, err = c.list(ctx, c.cache, example, opts); err != nil {
			return nil, errors.Join(err, addErr)
		}
	}
	return objects, nil
}
