package memo

import "slices"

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
