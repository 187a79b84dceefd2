package memo

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Client is what apply.Cached returns. Its own methods go to the server. Its
// writes invalidate the Table's entries, for callers who use them directly.
type Client[T engine.Object] struct {
	engine.Client[T]
	FromCache func(name string) (T, error)
	Table     *Table
	MaxAge    time.Duration

	// TrustCache is apply.Memo's. With it, MaxAge counts from an entry's last use.
	TrustCache bool
	// Kind, if set, names the kind in the Table's keys, so that a custom type and its unstructured
	// form share an entry. Package children sets it, and keeps its own record of recent writes.
	Kind string
}

// DefaultIdleTime is how long an unused entry is kept under TrustCache. It outlasts a daily resync.
const DefaultIdleTime = 48 * time.Hour

// entry looks up what the Table knows of obj.
func (c *Client[T]) entry(obj T, manager string) (Entry, State) {
	if c.TrustCache {
		return c.Table.Use(c.keyOf(obj), manager, c.MaxAge)
	}
	return c.Table.Lookup(c.keyOf(obj), manager)
}

// Split returns the client that reaches the server, and c itself if it is a *Client.
func Split[T engine.Object](c engine.Client[T]) (server engine.Client[T], cached *Client[T]) {
	if cached, ok := c.(*Client[T]); ok {
		return cached.Client, cached
	}
	return c, nil
}

// Patch patches the object on the server.
func (c *Client[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	defer c.Invalidate(name, c.find(ctx, name))
	return c.Client.Patch(ctx, name, pt, data, opts, subresources...)
}

// Delete deletes the object on the server.
func (c *Client[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	defer c.Invalidate(name, c.find(ctx, name))
	return c.Client.Delete(ctx, name, opts)
}

// find returns any copy of the object, or nil.
func (c *Client[T]) find(ctx context.Context, name string) (none T) {
	if obj, ok := c.lookup(name); ok {
		return obj
	}
	if obj, err := c.Get(ctx, name, metav1.GetOptions{}); err == nil {
		return obj
	}
	return none
}

// Invalidate makes the next call for the named object read the server. Only a
// copy of the object tells its namespace: known is one, or nil to use the cache's.
func (c *Client[T]) Invalidate(name string, known T) {
	if !object.IsNil(known) {
		c.Table.Invalidate(c.keyOf(known))
	} else if cached, ok := c.lookup(name); ok {
		c.Table.Invalidate(c.keyOf(cached))
	}
}

// lookup returns the cache's own object, which must not be changed.
func (c *Client[T]) lookup(name string) (T, bool) {
	obj, err := c.FromCache(name)
	return obj, err == nil && !object.IsNil(obj) && obj.GetName() == name
}

// expiry is up to a tenth early, which spreads the requests that follow it.
func (c *Client[T]) expiry() time.Time {
	if c.TrustCache {
		return time.Now().Add(c.MaxAge)
	}
	return time.Now().Add(c.MaxAge - rand.N(c.MaxAge/10+1))
}

// keyOf must give one answer whether or not a custom type's TypeMeta is filled
// in, and without a scheme, which a delete does not have.
func (c *Client[T]) keyOf(obj engine.Object) Key {
	key := Key{Kind: c.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if key.Kind == "" {
		key.Kind = kindOf(obj)
	}
	return key
}

func kindOf(obj engine.Object) string {
	if gvk, ok := kind.OfType(obj); ok {
		return gvk.GroupKind().String()
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	return t.PkgPath() + "." + t.Name()
}

// typeName returns the kind in the client's keys, or "" if T does not tell.
func (c *Client[T]) typeName() string {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || t.Implements(reflect.TypeFor[runtime.Unstructured]()) {
		return ""
	}
	return kindOf(reflect.New(t.Elem()).Interface().(T))
}
