package enqueue_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// refers is the specification, written for a scan.
func refers(n *node, g *group) bool {
	return g != nil && slices.ContainsFunc(n.targets, func(t enqueue.Target) bool {
		here := g.Namespace == cmp.Or(t.Namespace, n.Namespace) || g.Namespace == "" && t.Namespace == ""
		chosen := t.Name == g.Name || t.Labels != nil && t.Labels.Matches(labels.Set(g.Labels))
		return here && chosen && t.Scope == g.mesh && g.mesh != ""
	})
}

// world is two caches that change at random, and the events that their
// listeners have yet to handle. Its names are few, so that they often meet.
type world struct {
	*rig
	t                       *testing.T
	rand                    *rand.Rand
	nodeCache               map[string]*node
	groupCache              map[string]*group
	nodeEvents, groupEvents []func()
	version                 int
}

func forEachWorld(t *testing.T, seeds uint64, test func(*world)) {
	t.Helper()
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			test(&world{
				rig: newRig(t, meshed()), t: t, rand: rand.New(rand.NewPCG(seed, 0)),
				nodeCache: map[string]*node{}, groupCache: map[string]*group{},
			})
		})
	}
}

func (w *world) oneOf(words ...string) string { return words[w.rand.IntN(len(words))] }
func (w *world) mesh() string                 { return w.oneOf("red", "red", "red", "blue", "") }

func (w *world) labels() labels.Set {
	set := labels.Set{}
	for range w.rand.IntN(4) {
		set[w.oneOf("x", "y", "z")] = w.oneOf("1", "2", "3", "")
	}
	return set
}

func (w *world) target() enqueue.Target {
	target := enqueue.Target{Namespace: w.oneOf("", "", "a", "b"), Scope: w.mesh()}
	if w.rand.IntN(2) == 0 {
		target.Name = w.oneOf("g", "h", "")
		return target
	}
	var terms []string
	for range w.rand.IntN(4) {
		form := w.oneOf("K=1", "K==2", "K=", "K!=1", "K in (1,2)", "K notin (2,3)", "K", "!K", "K>1", "K<3")
		terms = append(terms, strings.Replace(form, "K", w.oneOf("x", "y", "z"), 1))
	}
	target.Labels = selecting(w.t, strings.Join(terms, ","))
	return target
}

func (w *world) changeNode() (key string) {
	key = w.oneOf("a/", "a/", "b/", "") + w.oneOf("m", "n", "o", "p")
	n := newNode(key)
	for range w.rand.IntN(4) {
		n.targets = append(n.targets, w.target())
	}
	w.nodeEvents = append(w.nodeEvents, store(w, &w.nodes, w.nodeCache, key, n))
	return key
}

func (w *world) changeGroup() (old, updated *group) {
	key := w.oneOf("a/", "a/", "a/", "b/", "") + w.oneOf("g", "h")
	old = w.groupCache[key]
	g := newGroup(key, w.mesh(), w.labels())
	if old != nil {
		*g = *old
	}
	w.version++
	g.ResourceVersion = strconv.Itoa(w.version)
	switch w.rand.IntN(5) {
	case 0:
		g.services++
	case 1:
		g.Labels = w.labels()
	case 2:
		g.mesh = w.mesh()
	case 3:
		g.UID = types.UID(g.ResourceVersion)
	}
	w.groupEvents = append(w.groupEvents, store(w, &w.groups, w.groupCache, key, g))
	return old, w.groupCache[key]
}

// store puts obj in the cache, or sometimes deletes the key, and returns the event.
func store[T any](w *world, s *source, objects map[string]*T, key string, obj *T) func() {
	old := objects[key]
	objects[key] = obj
	switch {
	case old == nil:
		return func() { s.OnAdd(obj, false) }
	case w.rand.IntN(4) > 0:
		return func() { s.OnUpdate(old, obj) }
	}
	delete(objects, key)
	if w.rand.IntN(2) == 0 {
		return func() { s.OnDelete(old) }
	}
	return func() { s.OnDelete(cache.DeletedFinalStateUnknown{Key: key, Obj: old}) }
}

func deliver(events *[]func(), n int) {
	for ; n > 0 && len(*events) > 0; n-- {
		(*events)[0]()
		*events = (*events)[1:]
	}
}

// essence is all that a reconciler cares about in a group.
func essence(g *group) string {
	if g == nil {
		return "absent"
	}
	return fmt.Sprintln(g.Namespace, g.Name, g.UID, g.mesh, g.Labels, g.services)
}

func TestIndexEqualsAScan(t *testing.T) {
	wakeUps := 0
	forEachWorld(t, 50, func(w *world) {
		for range 300 {
			w.changeNode()
			deliver(&w.nodeEvents, 1)
			w.woken()

			old, updated := w.changeGroup()
			deliver(&w.groupEvents, 1)
			var want []string
			for _, key := range slices.Sorted(maps.Keys(w.nodeCache)) {
				if n := w.nodeCache[key]; essence(old) != essence(updated) && (refers(n, old) || refers(n, updated)) {
					want = append(want, key)
				}
			}
			require.Equal(w.t, want, w.woken())
			wakeUps += len(want)
		}
	})
	require.Greater(t, wakeUps, 5000, "the cases must exercise the index")
}

// The reconciler reads the caches, which run ahead of both listeners. Once all
// is delivered, what it last saw for each node must still be true.
func TestNoWakeUpIsLostWithDelayedListeners(t *testing.T) {
	forEachWorld(t, 50, func(w *world) {
		view := func(key string) (groups []string) {
			for _, g := range w.groupCache {
				if n := w.nodeCache[key]; n != nil && refers(n, g) {
					groups = append(groups, essence(g))
				}
			}
			slices.Sort(groups)
			return groups
		}
		seen := map[string][]string{}
		reconcile := func(keys ...string) {
			for _, key := range keys {
				seen[key] = view(key)
			}
		}

		for range 40 {
			for range 15 {
				switch w.rand.IntN(6) {
				case 0:
					reconcile(w.changeNode()) // the controller's own handler, at its fastest
				case 1, 2:
					w.changeGroup()
				case 3:
					deliver(&w.nodeEvents, w.rand.IntN(2))
				case 4:
					deliver(&w.groupEvents, w.rand.IntN(4))
				case 5:
					reconcile(w.woken()...)
				}
			}
			deliver(&w.groupEvents, len(w.groupEvents))
			deliver(&w.nodeEvents, len(w.nodeEvents))
			reconcile(w.woken()...)
			for key := range w.nodeCache {
				require.Equal(w.t, view(key), seen[key], key)
			}
		}
	})
}
