package memo

import (
	"encoding/base64"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Request is what a Check needs to know of a call.
type Request struct {
	*write.Writer
	Desired           *plan.Desired // filled in once the object is encoded
	Child             *mark.Relation
	Initial, IfAbsent []string
}

// Check decides whether one request needs a read or a write. Without a
// Cache, it has only package plan's comparison to go by.
type Check struct {
	request Request
	cache   *Cache // may be nil
	manager string // whose entry the Table is asked for
	call    *Call
	cached  object.Object
	inCache bool // cached is set, and the request may act on it
	input   Sum
}

// Begin starts a Check, which must be ended. cache may be nil.
func Begin(cache *Cache, r Request) *Check {
	c := &Check{request: r, cache: cache, manager: r.Manager.Name}
	if cache != nil {
		c.call = cache.Table.Begin(r.Server.Like.GetName())
		c.cached, c.inCache = cache.Lookup(r.Server.Like.GetName())
		c.inCache = c.inCache && !recreate.IsUnfinished(c.cached) && r.Admit(c.cached) == nil
	}
	return c
}

// End ends the Check.
func (c *Check) End() {
	if c.cache != nil {
		c.call.End()
	}
}

// Cached returns a copy of the cached object, for a call that the cache has answered.
func (c *Check) Cached() object.Object { return c.cached.DeepCopyObject().(object.Object) }

// lookup returns the entry of the request's field manager.
func (c *Check) lookup(obj object.Object) (Entry, State) {
	if c.cache == nil {
		return Entry{}, Unseen
	}
	return c.cache.entry(obj, c.manager)
}

// IsRepeat is the fast path, which needs no encoding. It reports whether the input
// is the same as last time, and at most the cached object's status has changed since.
func (c *Check) IsRepeat() bool {
	if c.cache == nil {
		return false
	}
	r := c.request
	c.input = sum(r.Server.Like, r.Server.GVK, r.Child, r.Manager.Adopt, r.Initial, r.IfAbsent)
	c.inCache = c.inCache && c.cacheHasSeenOtherManagers() && c.cacheKeepsData(c.manager)
	if !c.inCache {
		return false
	}
	entry, state := c.lookup(c.cached)
	if entry.CacheKeepsManagers && !c.cacheHasManagers() {
		c.inCache = false
		return false
	}
	if state == Known && !entry.CacheKeepsManagers && c.cacheHasManagers() {
		entry.CacheKeepsManagers = true
		c.call.Observed(c.cache.keyOf(c.cached), entry)
	}
	switch version := c.cached.GetResourceVersion(); {
	case entry.Input != c.input || !c.cacheHasSeen(entry):
		return false
	case version != "" && version == entry.ResourceVersion:
		return true
	case entry.Content != contentSum(c.cached) || r.Manager.MustAdopt(c.cached):
		return false
	case entry.ResourceVersion != "":
		entry.ResourceVersion = version
		c.call.Observed(c.cache.keyOf(c.cached), entry)
	}
	return true
}

func (c *Check) cacheHasManagers() bool { return c.inCache && len(c.cached.GetManagedFields()) > 0 }

// cacheHasSeen reports whether the cached object is no older than entry, as far as can be told.
func (c *Check) cacheHasSeen(entry Entry) bool {
	order, err := resourceversion.CompareResourceVersion(c.cached.GetResourceVersion(), entry.ResourceVersion)
	return entry.UID == c.cached.GetUID() && (err != nil || order >= 0)
}

// cacheHasSeenOtherManagers reports whether the cached object shows what other
// managers have written through the Table, which may have overwritten our fields.
func (c *Check) cacheHasSeenOtherManagers() bool {
	for _, entry := range c.cache.Table.After(c.cache.keyOf(c.cached), c.manager) {
		if entry.Manager == existence {
			continue
		}
		order, err := resourceversion.CompareResourceVersion(c.cached.GetResourceVersion(), entry.ResourceVersion)
		if err == nil && order < 0 || err != nil && entry.Content != contentSum(c.cached) {
			return false
		}
	}
	return true
}

// UnchangedInCache reports whether the cached object proves that there is nothing
// to do. It follows IsRepeat and the encoding of the request's object.
func (c *Check) UnchangedInCache() bool {
	if !c.inCache {
		return false
	}
	cached, err := plan.NewLive(c.cached, c.request.Manager)
	if err != nil {
		return false
	}
	var trusted bool
	switch entry, state := c.lookup(c.cached); state {
	case Unseen:
		// A cache may have stripped our entry of managedFields, or those that Adopt looks for.
		trusted = cached.Applied != nil && len(c.request.Manager.Adopt) == 0
	case Known:
		trusted = entry.Desired == c.desiredSum() && c.cacheHasSeen(entry)
	}
	if !trusted || !c.Unchanged(cached) {
		return false
	}
	c.recordSkip(cached)
	return true
}

// Unchanged reports whether live needs no write.
func (c *Check) Unchanged(live *plan.Live) bool {
	entry, state := c.lookup(live.Object)
	if state == Invalidated || c.request.Manager.MustAdopt(live.Object) || c.request.Desired.FillsIn(live) {
		return false
	}
	// Only an apply brings back the ownership that was wiped, without which no field can be dropped.
	wiped := live == c.request.Last && live.Applied == nil && fakes.FromRealServer(live.Object) && entry.CacheKeepsManagers
	if state == Known && !wiped && entry.Desired == c.desiredSum() && entry.UID == live.Object.GetUID() {
		if entry.Content == contentSum(live.Object) || live.Applied != nil && entry.Owned == ownedSum(live) && !c.request.Desired.Clears(live) {
			return true
		}
	}
	return c.request.Desired.SatisfiedBy(live)
}

// existence is the manager under which the Table notes only that an object exists.
const existence = ""

// ExistsInCache reports whether the cache has the object, and it cannot be one that we deleted.
func (c *Check) ExistsInCache() bool {
	if !c.inCache || c.request.Server.GVK.Kind == "Secret" && !c.cacheKeepsData(existence) {
		return false
	}
	entry, state := c.cache.entry(c.cached, existence)
	return state == Unseen || state == Known && entry.UID == c.cached.GetUID()
}

// Data says how many bytes the values of a Secret or ConfigMap had in JSON, at one resourceVersion.
type Data struct {
	known           bool
	size            int
	resourceVersion string
}

// cacheKeepsData reports whether the cached object can stand for the server's. Many caches strip the
// values of Secrets and ConfigMaps, and a caller would take such a result for an empty object.
func (c *Check) cacheKeepsData(manager string) bool {
	cached := c.dataOf(c.cached)
	if !cached.known {
		return true
	}
	entry, _ := c.cache.entry(c.cached, manager)
	sameVersion := cached.resourceVersion != "" && cached.resourceVersion == entry.Data.resourceVersion
	return cached == entry.Data || !sameVersion && (cached.size > 0 || entry.Data.size == 0 && nobodySetData(c.cached))
}

// nobodySetData reports whether managedFields shows that obj has no values. A list that a cache has shortened ends in an entry with no fields.
func nobodySetData(obj object.Object) bool {
	return len(obj.GetManagedFields()) > 0 && !slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		fields := ownership.FieldsOf(entry)
		return fields == nil || fields.Field("data") != nil || fields.Field("binaryData") != nil || fields.Field("stringData") != nil
	})
}

// dataOf returns the zero Data for other kinds.
func (c *Check) dataOf(obj object.Object) Data {
	if gvk := c.request.Server.GVK; gvk.Group != "" || gvk.Kind != "Secret" && gvk.Kind != "ConfigMap" {
		return Data{}
	}
	data := Data{known: true, resourceVersion: obj.GetResourceVersion()}
	var binary map[string][]byte
	switch obj := obj.(type) {
	case *corev1.Secret:
		binary = obj.Data
	case *corev1.ConfigMap:
		binary = obj.BinaryData
		for _, value := range obj.Data {
			data.size += len(value)
		}
	case runtime.Unstructured:
		for _, field := range []string{"data", "binaryData"} {
			values, _ := obj.UnstructuredContent()[field].(map[string]any)
			for _, value := range values {
				text, _ := value.(string)
				data.size += len(text)
			}
		}
	}
	for _, value := range binary {
		data.size += base64.StdEncoding.EncodedLen(len(value))
	}
	return data
}
