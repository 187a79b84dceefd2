// Package delta stores byte strings as their differences from similar ones.
//
// A [Record] is a list of operations that append to a window. The window starts with the expanded
// contents of the record's chain of bases, oldest first, so a record can copy from any of them and from
// its own earlier bytes. Each operation is
//
//	uvarint  number of literal bytes
//	bytes    the literals
//	uvarint  number of bytes to copy << 1 | 1 if a distance follows   (absent at the end of the record)
//	uvarint  how far back in the window the copy starts               (otherwise as for the last copy)
//
// Records exist only in memory, and only an [Encoder] makes them, so expanding one checks nothing.
package delta

import (
	"encoding/binary"
	"slices"
)

// A Record is an immutable byte string. It keeps its bases alive, so nothing has to count their users.
type Record struct {
	base *Record
	ops  string
	size uint32 // expanded
}

// Verbatim returns a record that is not compressed, and shares nothing with any other.
func Verbatim(data []byte) *Record {
	length := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen32), uint64(len(data)))
	return &Record{ops: string(length) + string(data), size: uint32(len(data))}
}

// Expand returns the record's bytes. They lie at the end of window, which is buffer or a larger one.
func (r *Record) Expand(buffer []byte) (data, window []byte) {
	window = r.appendChain(slices.Grow(buffer[:0], r.windowSize()))
	return window[len(window)-int(r.size):], window
}

// windowSize is the expanded size of r and all its bases. r may be nil.
func (r *Record) windowSize() (size int) {
	for ; r != nil; r = r.base {
		size += int(r.size)
	}
	return size
}

// appendChain expands the bases of r, and then r, which may be nil.
func (r *Record) appendChain(window []byte) []byte {
	if r == nil {
		return window
	}
	window = r.base.appendChain(window)
	for ops, distance := r.ops, 0; ops != ""; {
		var n int
		n, ops = uvarint(ops)
		window, ops = append(window, ops[:n]...), ops[n:]
		if ops == "" {
			break
		}
		if n, ops = uvarint(ops); n&1 == 1 {
			distance, ops = uvarint(ops)
		}
		// A copy that is longer than its distance repeats what it has just written.
		from := len(window) - distance
		for n >>= 1; n > 0; {
			part := window[from:min(from+n, len(window))]
			window, n = append(window, part...), n-len(part)
		}
	}
	return window
}

func uvarint(s string) (value int, rest string) {
	for i := 0; ; i++ {
		value |= int(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return value, s[i+1:]
		}
	}
}
