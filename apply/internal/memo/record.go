package memo

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Record tells the Table how a CreateOrUpdate that read the server ended.
func (c *Check) Record(result object.Object, err error) {
	r := c.request
	switch {
	case c.cache == nil || r.Server.DryRun:
	case !r.Server.Wrote && err == nil:
		c.recordSkip(r.Last)
	case !r.Server.Wrote:
	case err != nil:
		c.invalidate(result) // the write may have landed
	default:
		written, err := plan.NewLive(result, r.Manager)
		if err != nil {
			c.invalidate(result)
			return
		}
		entry := c.entry(written)
		entry.Owned = ownedSum(written)
		if before := r.Last; before != nil && before.Object.GetResourceVersion() == entry.ResourceVersion &&
			sum(before.Content, before.Applied) != sum(written.Content, written.Applied) {
			entry.ResourceVersion = "" // the object changed and its version did not, so that proves nothing
		}
		c.cache.noteWrite(c.cache.keyOf(result))
		c.call.Wrote(c.cache.keyOf(result), entry)
	}
}

// RecordExistence is Record for a CreateIfAbsent.
func (c *Check) RecordExistence(result object.Object, err error) {
	switch {
	case c.cache == nil || c.request.Server.DryRun:
	case c.request.Server.Wrote:
		c.invalidate(result)
	case err == nil:
		c.call.Observed(c.cache.keyOf(result), Entry{
			Manager: existence, UID: result.GetUID(), Data: c.dataOf(result), Expires: c.cache.expiry(),
		})
	}
}

// recordSkip notes that live needed no write. Only a real apply puts off an entry's expiry.
func (c *Check) recordSkip(live *plan.Live) {
	if c.request.Server.DryRun {
		return
	}
	entry := c.entry(live)
	switch old, state := c.lookup(live.Object); state {
	case Invalidated:
		return
	case Known:
		if entry.Expires = old.Expires; old.ResourceVersion == "" {
			entry.ResourceVersion = ""
		}
		// An Unseen object needs no such hash. Package plan has found it unchanged, and will again while its owned fields stay.
		if entry.Owned = old.Owned; live.Applied != nil {
			entry.Owned = ownedSum(live)
		}
	}
	c.call.Observed(c.cache.keyOf(live.Object), entry)
}

// invalidate withdraws the object's entries, by whichever copy knows its namespace.
func (c *Check) invalidate(written object.Object) {
	known := []object.Object{written, c.cached, c.request.Server.Like}
	if c.request.Last != nil {
		known = slices.Insert(known, 0, c.request.Last.Object)
	}
	i := slices.IndexFunc(known, func(obj object.Object) bool { return !object.IsNil(obj) && obj.GetName() != "" })
	key := c.cache.keyOf(known[i])
	c.cache.noteWrite(key)
	c.cache.Table.Invalidate(key)
}

func (c *Check) entry(live *plan.Live) Entry {
	entry := Entry{
		Manager: c.manager,
		Input:   c.input,
		Desired: c.desiredSum(),
		UID:     live.Object.GetUID(),
		Content: contentSum(live.Object),
		Data:    c.dataOf(live.Object),
		Expires: c.cache.expiry(),

		CacheKeepsManagers: c.cacheHasManagers(),
	}
	if fakes.FromRealServer(live.Object) {
		entry.ResourceVersion = live.Object.GetResourceVersion()
	}
	return entry
}

func (c *Check) desiredSum() Sum {
	return sum(c.request.Desired.WithoutInitial(), c.request.Manager.Adopt, c.request.Initial, c.request.IfAbsent)
}

// contentSum changes only with the object's content, not with its status or its version.
func contentSum(obj object.Object) Sum {
	if !object.IsBuiltInType(reflect.TypeOf(obj)) {
		content, _ := encode.Live(obj) // it came from JSON
		return sum(content)
	}
	obj = encode.ShallowCopy(obj) // a built-in type holds these parts by value
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	if status := encode.StatusValue(obj); status != nil {
		reflect.ValueOf(status).Elem().SetZero()
	}
	return sum(obj)
}

func ownedSum(live *plan.Live) Sum { return sum(live.Applied, live.Applied.Extract(live.Content)) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// sum hashes values. If one does not encode, the sum is one that no entry has, since encoding it for the server fails too.
func sum(values ...any) Sum {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = encode.AppendFingerprint((*buffer)[:0], values)
	return sha256.Sum256(*buffer)
}
