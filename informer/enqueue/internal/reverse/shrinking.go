package reverse

import "maps"

// A container is copied when less than 1/shrinkFactor of it is in use.
const shrinkFactor = 4

// shrinkingMap gives memory back as it empties, which a Go map never does.
type shrinkingMap[K comparable, V any] struct {
	items map[K]V
	peak  int
}

func (m *shrinkingMap[K, V]) set(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
	m.peak = max(m.peak, len(m.items))
}

func (m *shrinkingMap[K, V]) delete(key K) {
	delete(m.items, key)
	if len(m.items) < m.peak/shrinkFactor {
		m.items, m.peak = maps.Collect(maps.All(m.items)), len(m.items)
	}
}
