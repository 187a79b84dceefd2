package ctrlruntime

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/oarlock-go/oarlock/informer"
)

// PackedCache returns a value for manager.Options.NewCache. It makes controller-runtime's own cache, with every kind kept
// as by [informer.Packed], and a List by label that decodes only the matches. All of cache.Options apply but NewInformer,
// which is an error.
func PackedCache(opts informer.PackedOptions) cache.NewCacheFunc {
	newInformer := informer.Packed(opts)
	return func(config *rest.Config, opts cache.Options) (_ cache.Cache, err error) {
		if opts.NewInformer != nil {
			return nil, errors.New("a PackedCache makes its own informers: remove cache.Options.NewInformer")
		}
		if opts.Scheme == nil {
			opts.Scheme = scheme.Scheme
		}
		c := &packedCache{}
		opts.NewInformer = func(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			kind, _ := apiutil.GVKForObject(example, opts.Scheme) // the cache has just done the same
			return &packedInformer{newInformer(lw, example, resync, indexers).(*informer.Informer[informer.AnyObject]), c, kind}
		}
		if c.Cache, err = cache.New(config, opts); err != nil {
			return nil, err
		}
		return c, nil
	}
}

// controller-runtime picks the informers for a List, and shows them only its field selector, as the name
// and the value of an index. These fields tell a packedIndexer what else it must know.
const (
	listField     = "oarlock-list"      // its value is a key of packedCache.lists
	completeField = "oarlock-complete:" // starts the name of an index that must fail rather than omit an object
)

type packedCache struct {
	cache.Cache

	lists sync.Map // the *client.ListOptions of each List in progress, by their address
}

// NeedLeaderElection lets a cache that is given to a manager's Add run on every replica, as controller-runtime's does.
func (*packedCache) NeedLeaderElection() bool { return false }

func (c *packedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	asked := new(client.ListOptions).ApplyOptions(opts)
	if asked.FieldSelector != nil {
		return c.Cache.List(ctx, list, asked) // an index narrows it
	}
	key := fmt.Sprintf("%p", asked)
	c.lists.Store(key, asked)
	defer c.lists.Delete(key)
	// What a packed cache returns is a copy already.
	return c.Cache.List(ctx, list, asked, client.MatchingFields{listField: key}, client.UnsafeDisableDeepCopy)
}

type packedInformer struct {
	*informer.Informer[informer.AnyObject]

	cache *packedCache
	kind  schema.GroupVersionKind
}

func (i *packedInformer) GetIndexer() toolscache.Indexer {
	return packedIndexer{i.Informer.GetIndexer(), i}
}

type packedIndexer struct {
	toolscache.Indexer

	informer *packedInformer
}

// ByIndex gets a field's name with a prefix, and its value after a namespace and a slash.
func (x packedIndexer) ByIndex(index, value string) (objects []any, err error) {
	if strings.Contains(index, completeField) {
		objects, _, err = x.informer.ObjectsByIndex(index, value)
		return objects, err
	}
	stored, ok := x.informer.cache.lists.Load(path.Base(value))
	if !ok || !strings.HasSuffix(index, listField) {
		return x.Indexer.ByIndex(index, value)
	}
	asked := stored.(*client.ListOptions)
	for obj := range x.informer.Matching(asked.Namespace, asked.LabelSelector) {
		obj.GetObjectKind().SetGroupVersionKind(x.informer.kind) // controller-runtime sets it only on its own copies
		if objects = append(objects, obj); int64(len(objects)) == asked.Limit {
			break
		}
	}
	return objects, nil
}
