package apply

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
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

// repeated is the fast path: the same input as last time, on the same version of the object.
func (m *memory[T]) repeated() (T, bool) {
	if m.call == nil {
		return m.cached, false
	}
	m.input = sum(m.r.desired, m.r.gvk, m.r.opts.Adopt, m.r.opts.Initial)
	if !m.inCache {
		return m.cached, false
	}
	entry, _ := m.lookup(m.cached, m.r.opts.FieldManager)
	return m.cached, entry.ResourceVersion != "" && entry.ResourceVersion == m.cached.GetResourceVersion() &&
		entry.UID == m.cached.GetUID() && entry.Input == m.input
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
		// Otherwise the cache may show the state before our last write.
		order, err := resourceversion.CompareResourceVersion(m.cached.GetResourceVersion(), entry.ResourceVersion)
		believable = entry.Desired == m.desiredSum() && entry.UID == m.cached.GetUID() && (err != nil || order >= 0)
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
		if live.applied != nil && entry.Owned == ownedSum(live) || live.applied == nil && entry.Content == sum(live.content) {
			return true
		}
	}
	return m.r.satisfied(live)
}

// record tells the memo how a call that read the server ended.
func (m *memory[T]) record(result Result[T], err error) {
	switch {
	case m.call == nil || m.r.opts.DryRun:
	case !m.r.wrote && err == nil:
		m.observed(m.r.last)
	case !m.r.wrote:
	case err != nil:
		m.forget(result.Object) // the write may have landed
	default:
		written, err := m.r.snapshot(result.Object)
		if err != nil {
			m.forget(result.Object)
			return
		}
		entry := m.entry(written)
		if before := m.r.last; before != nil && before.object.GetResourceVersion() == entry.ResourceVersion &&
			sum(before.content, before.applied) != sum(written.content, written.applied) {
			entry.ResourceVersion = "" // a fake that was seeded with a version, and never moves it
		}
		m.call.Wrote(keyOf(result.Object), entry)
	}
}

// observed notes a skip. Only a real apply puts off an entry's expiry.
func (m *memory[T]) observed(live *snapshot[T]) {
	if m.r.opts.DryRun {
		return
	}
	entry := m.entry(live)
	switch old, state := m.lookup(live.object, entry.Manager); state {
	case memo.Lost:
		return
	case memo.Known:
		if entry.Expires = old.Expires; old.ResourceVersion == "" {
			entry.ResourceVersion = ""
		}
		if live.applied == nil {
			entry.Owned = old.Owned
		}
	}
	m.call.Observed(keyOf(live.object), entry)
}

// forget withdraws the entry of the object, by whichever copy knows its namespace.
func (m *memory[T]) forget(written T) {
	known := []T{written, m.cached, m.r.desired}
	if m.r.last != nil {
		known = slices.Insert(known, 0, m.r.last.object)
	}
	i := slices.IndexFunc(known, func(obj T) bool { return !encode.IsNil(obj) && obj.GetName() != "" })
	m.r.cache.memo.table.Forget(keyOf(known[i]))
}

func (m *memory[T]) entry(live *snapshot[T]) memo.Entry {
	entry := memo.Entry{
		Manager: m.r.opts.FieldManager,
		Input:   m.input,
		Desired: m.desiredSum(),
		UID:     live.object.GetUID(),
		Owned:   ownedSum(live),
		Content: sum(live.content),
		Expires: m.r.cache.memo.expiry(),
	}
	if entry.UID != "" { // fakes give no UID, and do not move versions
		entry.ResourceVersion = live.object.GetResourceVersion()
	}
	return entry
}

// desiredSum leaves out the initial values, which mean nothing to an existing object.
func (m *memory[T]) desiredSum() memo.Sum {
	body := m.r.body
	if len(m.r.initial) > 0 {
		body = runtime.DeepCopyJSON(body)
	}
	for _, path := range m.r.initial {
		path.Remove(body)
	}
	return sum(body, m.r.opts.Adopt, m.r.opts.Initial)
}

func ownedSum[T Object](live *snapshot[T]) memo.Sum {
	return sum(live.applied, live.applied.Extract(live.content))
}

// sum hashes values as JSON, which sorts map keys. A value that does not encode
// gives a sum that no entry has, since encoding it for the server fails too.
func sum(values ...any) (s memo.Sum) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values)
	hash.Sum(s[:0])
	return s
}
