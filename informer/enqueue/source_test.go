package enqueue_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// node and group are a referrer and a target that spell out what the Reference asks.
type node struct {
	metav1.ObjectMeta
	targets []enqueue.Target
}

type group struct {
	metav1.ObjectMeta
	mesh     string
	services int
}

type reference = enqueue.Reference[*node, *group]

func plain() reference {
	return reference{Targets: func(n *node) []enqueue.Target { return n.targets }}
}

func meshed() reference {
	ref := plain()
	ref.Scope = func(g *group) string { return g.mesh }
	ref.Changed = func(old, updated *group) bool { return old.services != updated.services }
	return ref
}

func objectMeta(key string) metav1.ObjectMeta {
	name, _ := cache.ParseObjectName(key)
	return metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}
}

func newNode(key string, targets ...enqueue.Target) *node {
	return &node{ObjectMeta: objectMeta(key), targets: targets}
}

func newGroup(key, mesh string, set labels.Set) *group {
	g := &group{ObjectMeta: objectMeta(key), mesh: mesh}
	g.Labels = set
	return g
}

func selecting(t *testing.T, text string) labels.Selector {
	t.Helper()
	selector, err := labels.Parse(text)
	require.NoError(t, err)
	return selector
}

// source is an informer whose events the test delivers by hand.
type source struct {
	cache.ResourceEventHandler
	refuse  error
	removed bool
}

func (s *source) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	s.ResourceEventHandler = h
	return s, s.refuse
}

func (s *source) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error {
	s.removed = true
	return nil
}

func (s *source) HasSynced() bool                     { return false }
func (s *source) HasSyncedChecker() cache.DoneChecker { return s }
func (s *source) Name() string                        { return "source" }
func (s *source) Done() <-chan struct{}               { return nil }

// rig is one call of Referrers on two hand-driven informers.
type rig struct {
	nodes, groups source
	added         []string
}

// newRig starts with the nodes known and nobody awake.
func newRig(t *testing.T, ref reference, nodes ...*node) *rig {
	t.Helper()
	r := &rig{}
	_, err := enqueue.Referrers(t.Context(), &r.nodes, &r.groups, ref, r.add)
	require.NoError(t, err)
	for _, n := range nodes {
		r.nodes.OnAdd(n, true)
	}
	r.woken()
	return r
}

func (r *rig) add(name types.NamespacedName) {
	r.added = append(r.added, cache.NamespacedNameAsObjectName(name).String())
}

// woken returns who woke since the last call, with any repeats.
func (r *rig) woken() []string {
	names := r.added
	r.added = nil
	slices.Sort(names)
	return names
}
