package intern

import (
	"hash/crc32"
	"runtime"
	"slices"
)

const (
	// enough is the saving above which a ledger leaves objects out. It pays for the largest table, with room to fall.
	enough = (margin + 2) * Budget
	// A smaller value is not worth an entry.
	minUse = 128

	accountCost, useCost, valueCost = 200, 8, 20 // in bytes
)

// A use is one place at which an object holds a value that it found in the table.
type use struct {
	id   uint32
	size int32 // with all that the value holds
}

// An account lists the uses of the latest version of one object.
type account struct {
	hash    int64 // of its name, in 32 bits
	uses    []use
	cleanup runtime.Cleanup
}

// A ledger knows how much memory live objects save at least. A value saves its size for each use but the first, so
// one that an object has only taken over from an earlier version, or from a deleted replica, saves nothing.
type ledger struct {
	accounts map[int64]*account // by hash
	users    map[uint32]int32   // by the id of a value
	floor    int64              // objects with a lower hash get no account, which thins them out evenly
	uses     int                // in all accounts
	saved    int
	size     int // the most that the ledger has taken, as maps do not shrink
}

// open replaces an object's account. The caller must close the result, unless that is nil, when the object is collected.
func (l *ledger) open(name string, found []use) *account {
	for l.saved > enough {
		l.floor += (1<<32-l.floor)/8 + 1
		for _, a := range l.accounts {
			if a.hash < l.floor {
				l.close(a)
			}
		}
	}
	if l.saved < enough*2/3 {
		l.floor = 0
	}

	hash := int64(crc32.ChecksumIEEE([]byte(name)))
	l.close(l.accounts[hash])
	if found = slices.DeleteFunc(found, func(u use) bool { return u.size < minUse }); hash < l.floor || len(found) == 0 {
		return nil
	}
	if l.accounts == nil {
		l.accounts, l.users = map[int64]*account{}, map[uint32]int32{}
	}
	a := &account{hash: hash, uses: slices.Clone(found)}
	for _, u := range a.uses {
		if l.users[u.id]++; l.users[u.id] > 1 {
			l.saved += int(u.size)
		}
	}
	l.accounts[hash], l.uses = a, l.uses+len(a.uses)
	l.size = max(l.size, accountCost*len(l.accounts)+useCost*l.uses+valueCost*len(l.users))
	return a
}

// close does nothing for nil, or for an account that is closed.
func (l *ledger) close(a *account) {
	if a == nil || l.accounts[a.hash] != a {
		return
	}
	a.cleanup.Stop()
	delete(l.accounts, a.hash)
	l.uses -= len(a.uses)
	for _, u := range a.uses {
		if l.users[u.id]--; l.users[u.id] > 0 {
			l.saved -= int(u.size)
		} else {
			delete(l.users, u.id)
		}
	}
}

func (l *ledger) clear() {
	for _, a := range l.accounts {
		a.cleanup.Stop()
	}
	*l = ledger{}
}
