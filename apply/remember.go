package apply

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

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
		Content: contentSum(live.object),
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

func contentSum(obj Object) memo.Sum { return sum(encode.Comparable(obj)) }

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
