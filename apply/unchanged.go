package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

// satisfied is the stateless check: would applying the request leave live as it is?
func (r *request[T]) satisfied(live *snapshot[T]) bool {
	otherVersion := slices.ContainsFunc(live.managers, func(entry metav1.ManagedFieldsEntry) bool {
		return r.isOurApply(entry) && entry.APIVersion != r.gvk.GroupVersion().String()
	})
	return !otherVersion && live.applied.Satisfied(r.bodyFor(live), live.content)
}

// memory is what a request can learn from a cache and a Memo. Without them,
// call is nil and only the stateless check is left.
type memory[T Object] struct {
	r       *request[T]
	call    *memo.Call
	cached  T
	inCache bool // cached is set, and the request may act on it
	input   memo.Sum
}

func (r *request[T]) recall() *memory[T] {
	m := &memory[T]{r: r}
	if r.cache != nil {
		m.call = r.cache.memo.table.Begin(r.desired.GetName())
		m.cached, m.inCache = r.cache.lookup(r.desired.GetName())
		m.inCache = m.inCache && r.admit(m.cached) == nil
	}
	return m
}

func (m *memory[T]) end() {
	if m.call != nil {
		m.call.End()
	}
}

func (m *memory[T]) lookup(obj T, manager string) (memo.Entry, memo.State) {
	if m.call == nil {
		return memo.Entry{}, memo.Unseen
	}
	return m.r.cache.memo.table.Lookup(keyOf(obj), manager)
}

// repeated is the fast path, which needs no encoding: the same input as last
// time, on an object of which at most the status has changed.
func (m *memory[T]) repeated() (T, bool) {
	if m.call == nil {
		return m.cached, false
	}
	m.input = sum(m.r.desired, m.r.gvk, m.r.opts.Adopt, m.r.opts.Initial)
	m.inCache = m.inCache && m.cacheHasSeenOtherManagers()
	if !m.inCache {
		return m.cached, false
	}
	entry, _ := m.lookup(m.cached, m.r.opts.FieldManager)
	switch version := m.cached.GetResourceVersion(); {
	case entry.Input != m.input || !m.cacheHasSeen(entry):
		return m.cached, false
	case version != "" && version == entry.ResourceVersion:
		return m.cached, true
	case entry.Content != contentSum(m.cached) || slices.ContainsFunc(m.cached.GetManagedFields(), m.r.adoptable):
		return m.cached, false
	case entry.ResourceVersion != "":
		entry.ResourceVersion = version
		m.call.Observed(keyOf(m.cached), entry)
	}
	return m.cached, true
}

// cacheHasSeen reports whether the cached object is no older than entry, as far as can be told.
func (m *memory[T]) cacheHasSeen(entry memo.Entry) bool {
	order, err := resourceversion.CompareResourceVersion(m.cached.GetResourceVersion(), entry.ResourceVersion)
	return entry.UID == m.cached.GetUID() && (err != nil || order >= 0)
}

// cacheHasSeenOtherManagers reports whether the cached object shows what other
// managers have written through the memo, which may have overwritten our fields.
func (m *memory[T]) cacheHasSeenOtherManagers() bool {
	for _, entry := range m.r.cache.memo.table.After(keyOf(m.cached), m.r.opts.FieldManager) {
		if entry.Manager == presence {
			continue
		}
		order, err := resourceversion.CompareResourceVersion(m.cached.GetResourceVersion(), entry.ResourceVersion)
		if err == nil && order < 0 || err != nil && entry.Content != contentSum(m.cached) {
			return false
		}
	}
	return true
}

// unchangedInCache reports whether the cached object proves that there is nothing to do.
func (m *memory[T]) unchangedInCache() (T, bool) {
	if !m.inCache {
		return m.cached, false
	}
	cached, err := m.r.snapshot(m.cached)
	if err != nil {
		return m.cached, false
	}
	var believable bool
	switch entry, state := m.lookup(m.cached, m.r.opts.FieldManager); state {
	case memo.Unseen:
		// A cache may have stripped our entry, or those that Adopt looks for.
		believable = cached.applied != nil && len(m.r.opts.Adopt) == 0
	case memo.Known:
		believable = entry.Desired == m.desiredSum() && m.cacheHasSeen(entry)
	}
	if !believable || !m.unchanged(cached) {
		return m.cached, false
	}
	m.observed(cached)
	return m.cached, true
}

// unchanged reports whether live needs no write.
func (m *memory[T]) unchanged(live *snapshot[T]) bool {
	entry, state := m.lookup(live.object, m.r.opts.FieldManager)
	if state == memo.Lost || slices.ContainsFunc(live.managers, m.r.adoptable) {
		return false
	}
	if state == memo.Known && entry.Desired == m.desiredSum() && entry.UID == live.object.GetUID() {
		if entry.Content == contentSum(live.object) || live.applied != nil && entry.Owned == ownedSum(live) {
			return true
		}
	}
	return m.r.satisfied(live)
}
