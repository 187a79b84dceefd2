package intern

// PaidFor returns an Interner that keeps its table, as it does in a large cache.
func PaidFor() *Interner { return &Interner{ledger: ledger{saved: enough - Budget}} }
