package intern

// PaidFor returns an Interner that keeps its table, as it does in a large cache.
func PaidFor() *Interner { return &Interner{ledger: ledger{saved: enough - Budget}} }

// LedgerSize returns the bytes that counting the savings takes.
func (in *Interner) LedgerSize() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ledger.size
}
