package delta

import (
	"math"
	"weak"
)

const (
	sketchBits = 4
	// maxFeatures bounds a similarityIndex to about 150 kB.
	maxFeatures = 4096
	// Data of one kind has a word or two in common by chance, which is not worth a base.
	minCommonFeatures = 2
)

// A sketch is a MinHash: the words of the data are dealt into buckets by their hash, and each bucket keeps its
// least. The share of buckets on which two sketches agree estimates the share of words that both have.
type sketch [1 << sketchBits]uint32

const emptyBucket = math.MaxUint32

func sketchOf(data []byte) (s sketch) {
	for i := range s {
		s[i] = emptyBucket
	}
	for i := 0; i+wordSize <= len(data); i++ {
		hash := uint32(scramble(word(data, i)) >> 32)
		if bucket := &s[hash>>(32-sketchBits)]; hash < *bucket {
			*bucket = hash
		}
	}
	return s
}

// A similarityIndex maps each feature, or value in a sketch, to the last record that was added with it.
type similarityIndex map[uint32]weak.Pointer[Record]

func (x *similarityIndex) add(features sketch, r *Record) {
	if *x == nil || len(*x)+len(features) > maxFeatures {
		*x = similarityIndex{}
	}
	pointer := weak.Make(r)
	for _, feature := range features {
		if feature != emptyBucket {
			(*x)[feature] = pointer
		}
	}
}

// find returns the record that has the most of the features, or nil.
func (x *similarityIndex) find(features sketch) (best *Record) {
	var candidates [len(features)]*Record
	most := minCommonFeatures - 1
	for i, feature := range features {
		if candidates[i] = (*x)[feature].Value(); candidates[i] == nil {
			continue
		}
		common := 0
		for _, other := range candidates[:i+1] {
			if other == candidates[i] {
				common++
			}
		}
		if common > most {
			best, most = candidates[i], common
		}
	}
	return best
}
