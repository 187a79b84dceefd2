// Package memo decides whether a call can trust a cache, and so make no request.
//
// A cache may lag behind our own writes, and the server may store a value in
// another form than it was sent in. So a [Table] keeps hashes of what was last
// applied to each object, and of what the server made of it. A [Cache] joins a
// Table to an informer, and a [Check] consults both for one call.
package memo

import (
	"math/rand/v2"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Cache joins a Table to an informer's cache of one kind and namespace.
type Cache struct {
	Get    func(name string) (object.Object, error)
	Table  *Table
	MaxAge time.Duration

	Sliding    bool // MaxAge counts from an entry's last use, so an object in use is never applied again
	TrustCache bool // the cache holds every object, so it can answer a delete
	// Kind, if set, names the kind in the Table's keys, so that a custom type and its unstructured
	// form share an entry. Package children sets it, and keeps its own record of recent writes.
	Kind string
}

// DefaultIdleTime is how long an unused entry is kept under Sliding. It outlasts a daily resync.
const DefaultIdleTime = 48 * time.Hour

// entry looks up what the Table knows of obj.
func (c *Cache) entry(obj object.Object, manager string) (Entry, State) {
	if c.Sliding {
		return c.Table.Lookup(c.keyOf(obj), manager, c.MaxAge)
	}
	return c.Table.Lookup(c.keyOf(obj), manager, 0)
}

// Invalidate makes the next call for the named object read the server. Only a
// copy of the object tells its namespace: known is one, or nil to use the cache's.
func (c *Cache) Invalidate(name string, known object.Object) {
	if !object.IsNil(known) {
		c.Table.Invalidate(c.keyOf(known))
	} else if cached, ok := c.Lookup(name); ok {
		c.Table.Invalidate(c.keyOf(cached))
	}
}

// Lookup returns the cache's own object, which must not be changed.
func (c *Cache) Lookup(name string) (object.Object, bool) {
	obj, err := c.Get(name)
	return obj, err == nil && !object.IsNil(obj) && obj.GetName() == name
}

// expiry is up to a tenth early, which spreads the requests that follow it.
func (c *Cache) expiry() time.Time {
	if c.Sliding {
		return time.Now().Add(c.MaxAge)
	}
	return time.Now().Add(c.MaxAge - rand.N(c.MaxAge/10+1))
}

// keyOf must give one answer whether or not a custom type's TypeMeta is filled
// in, and without a scheme, which a delete does not have.
func (c *Cache) keyOf(obj object.Object) Key {
	key := Key{Kind: c.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if key.Kind == "" {
		key.Kind = kindOf(obj)
	}
	return key
}

func kindOf(obj object.Object) string {
	if gvk, ok := kind.OfType(obj); ok {
		return gvk.GroupKind().String()
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	return t.PkgPath() + "." + t.Name()
}

// KindOfType returns the kind in the keys of objects of type T, or "" if T does not tell.
func KindOfType[T object.Object]() string {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || t.Implements(reflect.TypeFor[runtime.Unstructured]()) {
		return ""
	}
	return kindOf(reflect.New(t.Elem()).Interface().(T))
}

// maxCacheLag is how long after a write a trusted cache may still lack the object.
const maxCacheLag = time.Hour

// NothingToDelete answers a delete from a trusted cache, if that shows the object to be absent or not to
// match. It returns a copy of the one that does not match. kind is that of [KindOfType].
func (c *Cache) NothingToDelete(kind, name string, matches func(object.Object) bool) (other object.Object, ok bool) {
	if c == nil || !c.TrustCache || c.Table.wroteRecently(kind, name) {
		return nil, false
	}
	obj, err := c.Get(name)
	if err == nil && !object.IsNil(obj) && obj.GetName() == name && !matches(obj) {
		return obj.DeepCopyObject().(object.Object), true
	}
	return nil, apierrors.IsNotFound(err)
}

// Deleted notes that the server has accepted the deletion of obj.
func (c *Cache) Deleted(obj object.Object) {
	t, key := c.Table, c.keyOf(obj)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.written[key.Name], key)
}

// noteWrite is called for every write that may have created the object.
func (c *Cache) noteWrite(key Key) {
	if !c.TrustCache {
		return
	}
	t := c.Table
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written == nil {
		t.written = map[string]map[Key]time.Time{}
	}
	if t.written[key.Name] == nil {
		t.written[key.Name] = map[Key]time.Time{}
	}
	t.written[key.Name][key] = time.Now()
}

// wroteRecently goes by the name, since a client does not tell its namespace. kind is empty if it is unknown too.
func (t *Table) wroteRecently(kind, name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(time.Now())
	for key := range t.written[name] {
		if kind == "" || key.Kind == kind {
			return true
		}
	}
	return false
}
