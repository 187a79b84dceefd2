package intern

import (
	"reflect"
	"runtime"
	"sync"
	"weak"
)

const (
	// The savings must be this many times the memory that they pay for, since the sizes of both are estimates.
	margin = 3
	// Savings that pay for less than this keep neither a table nor a ledger. A few dozen unlike objects would outgrow
	// such a table, and until then it would add a tenth to a small cache.
	minTable = nurseryBudget / 2
)

// An Interner remembers recent values, within Budget. Its zero value is ready, and it is safe for concurrent use.
//
// The table takes memory too, which few or unlike objects do not make up for. An Interner therefore counts what
// the objects that are still alive share. Unless that pays for the table, it holds the table only
// weakly: objects that arrive together still share, and the collector takes the table in the next pause between two.
type Interner struct {
	mu     sync.Mutex
	walker weak.Pointer[walker]
	kept   *walker // nil unless it is paid for
	lastID uint64  // of the last walker's table, as the ledger outlasts that
	ledger ledger
}

// walk lends the walker to visit, which returns the pointer or map that lives as long as the object does.
func (in *Interner) walk(namespace, name string, visit func(*walker) reflect.Value) {
	in.mu.Lock()
	defer in.mu.Unlock()
	w := in.walker.Value()
	if w == nil {
		w = &walker{plans: plans{}, table: table{lastID: in.lastID}}
		in.walker = weak.Make(w)
		runtime.AddCleanup(w, in.collected, nil)
	}
	w.begin()
	obj := visit(w)
	if a := in.ledger.open(namespace+"/"+name, w.table.found); a != nil {
		a.cleanup = runtime.AddCleanup((*byte)(obj.UnsafePointer()), in.collected, a)
	}
	w.end()
	in.lastID = w.table.lastID
	in.keepWhatIsPaidFor(w)
}

// collected is called when the object of an account has been collected, and with nil when a walker has.
func (in *Interner) collected(a *account) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ledger.close(a)
	in.keepWhatIsPaidFor(in.walker.Value())
}

func (in *Interner) keepWhatIsPaidFor(w *walker) {
	in.kept = nil
	switch left := in.ledger.saved/margin - in.ledger.size; {
	case w != nil && left >= max(w.size(), minTable):
		in.kept = w
	case w == nil && left < minTable:
		in.ledger.clear()
	}
}
