package main

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/watchkeys"
)

const keptChanges = 1000

// store is a watchkeys.Storage in memory. It knows keys and versions, and nothing of selectors.
type store struct {
	kind string

	mu      sync.Mutex
	objects map[string]*unstructured.Unstructured
	version uint64
	history []entry       // the latest changes, one for each version
	changed chan struct{} // closed and replaced by each write
}

type entry struct {
	key    string
	change watchkeys.Change
}

func newStore(kind string) *store {
	// Versions start at 1, since a client that resumes from "0" asks for a replay.
	return &store{kind: kind, objects: map[string]*unstructured.Unstructured{}, version: 1, changed: make(chan struct{})}
}

// write stores obj, or deletes the key if obj is nil. It returns what was there.
func (s *store) write(key string, obj *unstructured.Unstructured) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.objects[key]
	if old == nil && obj == nil {
		return nil
	}
	s.version++
	delete(s.objects, key)
	if obj != nil {
		obj.SetResourceVersion(strconv.FormatUint(s.version, 10))
		s.objects[key] = obj
	}
	s.history = append(s.history, entry{key, watchkeys.Change{Version: s.version, Old: old, New: obj}})
	s.history = s.history[max(0, len(s.history)-keptChanges):]
	close(s.changed)
	s.changed = make(chan struct{})
	return old
}

func (s *store) New() runtime.Object {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": s.kind}}
}

func (s *store) List(_ context.Context, key string, recursive bool) (watchkeys.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := watchkeys.Snapshot{Version: s.version}
	for _, stored := range slices.Sorted(maps.Keys(s.objects)) {
		if covers(key, recursive, stored) {
			snapshot.Objects = append(snapshot.Objects, s.objects[stored])
		}
	}
	return snapshot, nil
}

func (s *store) Changes(ctx context.Context, key string, recursive bool, after uint64) iter.Seq2[watchkeys.Change, error] {
	return func(yield func(watchkeys.Change, error) bool) {
		for ctx.Err() == nil {
			s.mu.Lock()
			version, history, changed := s.version, s.history, s.changed
			s.mu.Unlock()
			if after > version || version-after > uint64(len(history)) {
				yield(watchkeys.Change{}, apierrors.NewResourceExpired("the store has no history from that version"))
				return
			}
			for _, e := range history[len(history)-int(version-after):] {
				if covers(key, recursive, e.key) && !yield(e.change, nil) {
					return
				}
			}
			after = version
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

func covers(key string, recursive bool, stored string) bool {
	return stored == key || (recursive && strings.HasPrefix(stored, key))
}
