package apply

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

const defaultMaxAge = 30 * time.Minute

// Memo remembers what was applied through [Cached], as hashes and never as
// values. Keep one for the life of the program, for all kinds and namespaces of
// one cluster. Its zero value is ready to use. It is safe for concurrent use,
// and must not be copied.
type Memo struct {
	// MaxAge is how long an object goes without a real apply, which catches what
	// no local check can see, such as a mutating webhook installed since. It is also
	// how long an object that someone else deleted is remembered. Entries expire
	// up to a tenth earlier, to spread the requests. Zero means 30 minutes.
	// Set it before the first use.
	MaxAge time.Duration

	table memo.Table
}

func (m *Memo) expiry() time.Time {
	age := m.MaxAge
	if age == 0 {
		age = defaultMaxAge
	}
	return time.Now().Add(age - rand.N(age/10+1))
}

// Cached returns a Client on which an unchanged object costs no request. get
// reads from a cache of c's kind and namespace, such as
// lister.Deployments(namespace).Get. The Client is cheap to make on every call;
// it is memo that must be kept.
//
// The cache is believed only when it shows that there is nothing to do. If it
// lacks the object, fails, or lags behind a write made through memo, the server
// is read, and every write works from such a read. Another writer's change is
// repaired once the cache shows it.
//
// If the cache strips managedFields, keep your own manager's entry (see
// informer.CompactOptions). Without it, each object costs one read after a
// restart and after another writer's edit.
//
// Pass the result to this package directly: behind a wrapper it is just c.
func Cached[T Object](c Client[T], get func(name string) (T, error), memo *Memo) Client[T] {
	server, _ := unwrap(c)
	switch _, broken := server.(unusable[T]); {
	case broken:
		return server
	case get == nil || memo == nil:
		return unusable[T]{errors.New("a cached client needs a get function and a Memo")}
	case memo.MaxAge < 0:
		return unusable[T]{errors.New("the Memo's MaxAge is negative")}
	}
	return &cachedClient[T]{Client: server, get: get, memo: memo}
}

// cachedClient's own methods go to the server. Its writes tell the memo, for
// callers who use them directly.
type cachedClient[T Object] struct {
	Client[T]
	get  func(name string) (T, error)
	memo *Memo
}

func unwrap[T Object](c Client[T]) (server Client[T], cache *cachedClient[T]) {
	if cache, ok := c.(*cachedClient[T]); ok {
		return cache.Client, cache
	}
	return usable(c), nil
}

func (c *cachedClient[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	defer c.forget(c.find(ctx, name))
	return c.Client.Patch(ctx, name, pt, data, opts, subresources...)
}

func (c *cachedClient[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	defer c.forget(c.find(ctx, name))
	return c.Client.Delete(ctx, name, opts)
}

// find returns any copy of the object, since only that tells its namespace.
func (c *cachedClient[T]) find(ctx context.Context, name string) (T, bool) {
	if obj, ok := c.lookup(name); ok {
		return obj, true
	}
	obj, err := c.Get(ctx, name, metav1.GetOptions{})
	return obj, err == nil
}

func (c *cachedClient[T]) forget(obj T, found bool) {
	if found {
		c.memo.table.Forget(keyOf(obj))
	}
}

// lookup returns the cache's own object, which must not be changed.
func (c *cachedClient[T]) lookup(name string) (T, bool) {
	obj, err := c.get(name)
	return obj, err == nil && !encode.IsNil(obj) && obj.GetName() == name
}

// keyOf must give one answer whether or not a custom type's TypeMeta is filled
// in, and without a scheme, which a delete does not have.
func keyOf(obj Object) memo.Key {
	key := memo.Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if kind, ok := encode.KindOfType(obj); ok {
		key.Kind = kind.String()
	} else {
		t := reflect.Indirect(reflect.ValueOf(obj)).Type()
		key.Kind = t.PkgPath() + "." + t.Name()
	}
	return key
}
