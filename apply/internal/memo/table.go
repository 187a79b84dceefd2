package memo

import (
	"crypto/sha256"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	sweepInterval = time.Minute
	droppedSlots  = 1 << 15
)

// Key names an object.
type Key struct{ Kind, Namespace, Name string }

// Sum is a hash.
type Sum = [sha256.Size]byte

// Entry says that an object was in the state that a manager wanted.
type Entry struct {
	Manager         string
	Input, Desired  Sum // the caller's object and options, as given and as pruned
	UID             types.UID
	ResourceVersion string // empty where it cannot be relied on to change
	Owned, Content  Sum    // the manager's fields with their values, and all values
	Data            Data
	Expires         time.Time
	// CacheKeepsManagers is set once the cache has shown the object with managedFields.
	// If they are then missing, they were wiped on the server, and not by the cache.
	CacheKeepsManagers bool
}

// State is what a Table knows of an object.
type State int

const (
	// Unseen objects have not been written through the Table, so even a stale copy shows the last write.
	Unseen State = iota
	// Known objects have an Entry.
	Known
	// Invalidated objects may have had an Entry, which expired or was withdrawn.
	Invalidated
)

// Table is safe for concurrent use, and its zero value is empty.
type Table struct {
	mu      sync.Mutex
	entries map[Key][]Entry
	// dropped has a bit for each dropped key. It takes the place of tombstones, at a
	// fixed size; a collision costs one request.
	dropped   [droppedSlots / 8]byte
	calls     map[*Call]struct{}
	nextSweep time.Time

	sliding bool                         // an entry expires only when it is not used, and then leaves no trace
	written map[string]map[Key]time.Time // recent writes by name, under TrustCache
}

// Lookup returns the manager's entry, which is zero unless the object is Known. A positive idle keeps the entry for that much longer.
func (t *Table) Lookup(key Key, manager string, idle time.Duration) (Entry, State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sliding = t.sliding || idle > 0
	now := time.Now()
	t.sweep(now)
	entries := t.entries[key]
	for i := range entries {
		if entry := &entries[i]; entry.Manager == manager {
			if idle > 0 {
				entry.Expires = now.Add(idle)
			}
			if now.Before(entry.Expires) {
				return *entry, Known
			}
			return Entry{}, Invalidated
		}
	}
	if index, bit := slot(key); t.dropped[index]&bit != 0 {
		return Entry{}, Invalidated
	}
	return Entry{}, Unseen
}

// After returns the entries that other managers have recorded for the object since this one did.
func (t *Table) After(key Key, manager string) []Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := t.entries[key]
	own := slices.IndexFunc(entries, func(e Entry) bool { return e.Manager == manager })
	return slices.Clone(entries[own+1:])
}

// Invalidate makes the object Invalidated for every manager.
func (t *Table) Invalidate(key Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(key)
	t.overtake(key)
}

// sweep builds a new map, since a map never gives memory back.
func (t *Table) sweep(now time.Time) {
	if now.Before(t.nextSweep) {
		return
	}
	t.nextSweep = now.Add(sweepInterval)
	kept := map[Key][]Entry{}
	for key, entries := range t.entries {
		if slices.ContainsFunc(entries, func(e Entry) bool { return now.Before(e.Expires) }) {
			kept[key] = entries
		} else if !t.sliding {
			t.drop(key)
		}
	}
	t.entries = kept
	maps.DeleteFunc(t.written, func(_ string, keys map[Key]time.Time) bool {
		maps.DeleteFunc(keys, func(_ Key, when time.Time) bool { return now.Sub(when) > maxCacheLag })
		return len(keys) == 0
	})
}

func (t *Table) put(key Key, entry Entry) {
	t.sweep(time.Now())
	others := slices.DeleteFunc(t.entries[key], func(e Entry) bool { return e.Manager == entry.Manager })
	t.entries[key] = append(others, entry)
}

func (t *Table) drop(key Key) {
	delete(t.entries, key)
	index, bit := slot(key)
	t.dropped[index] |= bit
}

func slot(key Key) (index uint32, bit byte) {
	n := crc32.ChecksumIEEE([]byte(key.Kind+"/"+key.Namespace+"/"+key.Name)) % droppedSlots
	return n / 8, 1 << (n % 8)
}

// Call is one caller's look at an object, from before its first read until End.
// When two calls on one object overlap, the order of their answers need not be
// the order in which the server took them, so the later answer is not recorded.
type Call struct {
	table     *Table
	name      string
	overtaken map[Key]bool // the objects of that name that others wrote meanwhile
}

// Begin takes only a name, since the namespace is not known before the first read.
func (t *Table) Begin(name string) *Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &Call{table: t, name: name}
	if t.calls == nil {
		t.calls = map[*Call]struct{}{}
	}
	t.calls[c] = struct{}{}
	return c
}

// End must follow every Begin.
func (c *Call) End() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	delete(c.table.calls, c)
}

// Observed records the outcome of a call that only read.
func (c *Call) Observed(key Key, entry Entry) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if !c.overtaken[key] {
		c.table.put(key, entry)
	}
}

// Wrote records the outcome of a call that wrote.
func (c *Call) Wrote(key Key, entry Entry) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	// The order does not matter if the other call wanted the same.
	agreed := slices.ContainsFunc(c.table.entries[key], func(e Entry) bool {
		return e.Manager == entry.Manager && e.Desired == entry.Desired && e.UID == entry.UID
	})
	if c.overtaken[key] && !agreed {
		c.table.drop(key)
	} else {
		c.table.put(key, entry)
	}
	c.table.overtake(key)
}

func (t *Table) overtake(key Key) {
	for c := range t.calls {
		if c.name == key.Name {
			if c.overtaken == nil {
				c.overtaken = map[Key]bool{}
			}
			c.overtaken[key] = true
		}
	}
}
