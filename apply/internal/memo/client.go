package memo

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		c.Table.Invalidate(keyOf(known))
	} else if cached, ok := c.lookup(name); ok {
		c.Table.Invalidate(keyOf(cached))
	}
}

// lookup returns the cache's own object, which must not be changed.
func (c *Client[T]) lookup(name string) (T, bool) {
	obj, err := c.FromCache(name)
	return obj, err == nil && !object.IsNil(obj) && obj.GetName() == name
}

// expiry is up to a tenth early, which spreads the requests that follow it.
func (c *Client[T]) expiry() time.Time {
	return time.Now().Add(c.MaxAge - rand.N(c.MaxAge/10+1))
}

// keyOf must give one answer whether or not a custom type's TypeMeta is filled
// in, and without a scheme, which a delete does not have.
func keyOf(obj engine.Object) Key {
	key := Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if gvk, ok := kind.OfType(obj); ok {
		key.Kind = gvk.GroupKind().String()
	} else {
		t := reflect.Indirect(reflect.ValueOf(obj)).Type()
		key.Kind = t.PkgPath() + "." + t.Name()
	}
	return key
}
