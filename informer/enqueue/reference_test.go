package enqueue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

func TestTargetMatches(t *testing.T) {
	web := labels.Set{"app": "web", "size": "3"}
	type target = enqueue.Target
	for name, c := range map[string]struct {
		referrer string
		target   target
		group    string
		want     bool
	}{
		"own namespace by default":           {"a/n", target{Name: "g"}, "a/g", true},
		"no other namespace by default":      {"a/n", target{Name: "g"}, "b/g", false},
		"another name":                       {"a/n", target{Name: "h"}, "a/g", false},
		"given namespace":                    {"a/n", target{Namespace: "b", Name: "g"}, "b/g", true},
		"given namespace, not its own":       {"a/n", target{Namespace: "b", Name: "g"}, "a/g", false},
		"cluster-scoped target":              {"a/n", target{Name: "g"}, "g", true},
		"cluster-scoped target by labels":    {"a/n", target{Labels: web.AsSelector()}, "g", true},
		"namespace on cluster-scoped target": {"a/n", target{Namespace: "a", Name: "g"}, "g", false},
		"both cluster-scoped":                {"n", target{Name: "g"}, "g", true},
		"cluster-scoped referrer":            {"n", target{Namespace: "a", Name: "g"}, "a/g", true},
		"empty is not all namespaces":        {"n", target{Name: "g"}, "a/g", false},
		"a slash in a name is text":          {"n", target{Name: "a/g"}, "a/g", false},
		"unset":                              {"a/n", target{}, "a/g", false},
		"everything":                         {"a/n", target{Labels: labels.Everything()}, "a/g", true},
		"everything, in one namespace":       {"a/n", target{Labels: labels.Everything()}, "b/g", false},
		"nothing":                            {"a/n", target{Labels: labels.Nothing()}, "a/g", false},
		"typed nil selector":                 {"a/n", target{Labels: (*labels.ValidatedSetSelector)(nil)}, "a/g", false},
		"set selector":                       {"a/n", target{Labels: labels.ValidatedSetSelector(web)}, "a/g", true},
		"one term fails":                     {"a/n", target{Labels: selecting(t, "app=web,size=4")}, "a/g", false},
		"only negative":                      {"a/n", target{Labels: selecting(t, "app!=db,!canary")}, "a/g", true},
		"only negative, excluded":            {"a/n", target{Labels: selecting(t, "app notin (web)")}, "a/g", false},
		"greater than":                       {"a/n", target{Labels: selecting(t, "size>2")}, "a/g", true},
		"name and labels, by name":           {"a/n", target{Name: "g", Labels: selecting(t, "app=db")}, "a/g", true},
		"name and labels, by labels":         {"a/n", target{Name: "h", Labels: selecting(t, "app=web")}, "a/g", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plain(), newNode(c.referrer, c.target))
			r.groups.OnAdd(newGroup(c.group, "", web), false)
			if c.want {
				assert.Equal(t, []string{c.referrer}, r.woken())
			} else {
				assert.Empty(t, r.woken())
			}
		})
	}
}

func TestScopesMustBeEqualAndNotEmpty(t *testing.T) {
	r := newRig(t, meshed(),
		newNode("a/red", enqueue.Target{Name: "g", Scope: "red"}),
		newNode("a/blue", enqueue.Target{Labels: labels.Everything(), Scope: "blue"}),
		newNode("a/none", enqueue.Target{Name: "g"}))
	for mesh, want := range map[string][]string{"red": {"a/red"}, "blue": {"a/blue"}, "green": nil, "": nil} {
		r.groups.OnAdd(newGroup("a/g", mesh, nil), false)
		assert.Equal(t, want, r.woken(), "mesh %q", mesh)
	}
}

func TestTargetUpdates(t *testing.T) {
	current := []string{"a/red-by-name", "a/red-v1"}
	for name, c := range map[string]struct {
		change func(*group)
		want   []string
	}{
		"relevant":    {func(g *group) { g.services++ }, current},
		"irrelevant":  {func(g *group) { g.Annotations = map[string]string{"a": "b"} }, nil},
		"replaced":    {func(g *group) { g.UID = "second" }, current},
		"relabelled":  {func(g *group) { g.Labels = labels.Set{"v": "2"} }, []string{"a/red-by-name", "a/red-v1", "a/red-v2"}},
		"new scope":   {func(g *group) { g.mesh = "blue" }, []string{"a/blue-by-name", "a/red-by-name", "a/red-v1"}},
		"scope unset": {func(g *group) { g.mesh = "" }, current},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, meshed(),
				newNode("a/red-by-name", enqueue.Target{Name: "g", Scope: "red"}),
				newNode("a/blue-by-name", enqueue.Target{Name: "g", Scope: "blue"}),
				newNode("a/red-v1", enqueue.Target{Labels: selecting(t, "v=1"), Scope: "red"}),
				newNode("a/red-v2", enqueue.Target{Labels: selecting(t, "v=2"), Scope: "red"}))
			old := newGroup("a/g", "red", labels.Set{"v": "1"})
			updated := *old
			c.change(&updated)
			r.groups.OnUpdate(old, &updated)
			assert.Equal(t, c.want, r.woken())
		})
	}
}

func TestResyncsWakeNobody(t *testing.T) {
	always := plain()
	always.Changed = func(_, _ *group) bool { return true }
	for _, ref := range []reference{plain(), always} {
		n := newNode("a/n", enqueue.Target{Name: "g"})
		r := newRig(t, ref, n)
		at := func(version string) *group {
			g := newGroup("a/g", "", nil)
			g.ResourceVersion = version
			return g
		}

		unversioned := at("")
		r.groups.OnUpdate(unversioned, unversioned)
		r.groups.OnUpdate(at("1"), at("1"))
		r.nodes.OnUpdate(n, n)
		assert.Empty(t, r.woken())

		r.groups.OnUpdate(at("1"), at("2"))
		assert.Equal(t, []string{"a/n"}, r.woken())

		// A fake keeps whichever version an object was created with.
		for _, version := range []string{"", "1"} {
			edited := at(version)
			edited.Annotations = map[string]string{"edited": "yes"}
			r.groups.OnUpdate(at(version), edited)
			assert.Equal(t, []string{"a/n"}, r.woken())
		}
	}
}

func TestTargetDeletes(t *testing.T) {
	g := newGroup("a/g", "red", labels.Set{"v": "1"})
	tombstone := func(obj any) any { return cache.DeletedFinalStateUnknown{Key: "a/g", Obj: obj} }
	exact := []string{"a/name", "a/v1"}
	possible := []string{"a/blue", "a/name", "a/v1", "a/v2"}
	for name, c := range map[string]struct {
		event any
		want  []string
	}{
		"object":              {g, exact},
		"tombstone":           {tombstone(g), exact},
		"empty tombstone":     {tombstone(nil), possible},
		"typed nil tombstone": {tombstone((*group)(nil)), possible},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, meshed(),
				newNode("a/name", enqueue.Target{Name: "g", Scope: "red"}),
				newNode("a/blue", enqueue.Target{Name: "g", Scope: "blue"}),
				newNode("a/other", enqueue.Target{Name: "h", Scope: "red"}),
				newNode("a/v1", enqueue.Target{Labels: selecting(t, "v=1"), Scope: "red"}),
				newNode("a/v2", enqueue.Target{Labels: selecting(t, "v=2"), Scope: "red"}),
				newNode("b/v1", enqueue.Target{Labels: selecting(t, "v=1"), Scope: "red"}))
			r.groups.OnDelete(c.event)
			assert.Equal(t, c.want, r.woken())
		})
	}
}

func TestReferrerWakesOnlyWhenItGainsAReference(t *testing.T) {
	g, h := enqueue.Target{Name: "g"}, enqueue.Target{Name: "h"}
	bySet := func(set labels.Set) enqueue.Target { return enqueue.Target{Labels: set.AsSelectorPreValidated()} }
	type targets = []enqueue.Target
	for name, c := range map[string]struct {
		before, after targets
		want          bool
	}{
		"first":            {nil, targets{g}, true},
		"another":          {targets{g}, targets{g, h}, true},
		"swapped":          {targets{g}, targets{h}, true},
		"same":             {targets{g}, targets{g}, false},
		"reordered":        {targets{g, h}, targets{h, g, h}, false},
		"dropped":          {targets{g, h}, targets{h}, false},
		"equal selector":   {targets{bySet(labels.Set{"a": "1", "b": "2"})}, targets{{Labels: selecting(t, "b=2,a=1")}}, false},
		"lookalike in one": {targets{bySet(labels.Set{"a": "1,b=2"})}, targets{bySet(labels.Set{"a": "1", "b": "2"})}, true},
	} {
		t.Run(name, func(t *testing.T) {
			old := newNode("a/n", c.before...)
			r := newRig(t, plain(), old)
			r.nodes.OnUpdate(old, newNode("a/n", c.after...))
			assert.Equal(t, c.want, len(r.woken()) > 0)
		})
	}
}

func TestDeletedReferrerIsForgotten(t *testing.T) {
	n := newNode("a/n", enqueue.Target{Name: "g"}, enqueue.Target{Labels: labels.Everything()})
	for _, event := range []any{
		n,
		cache.DeletedFinalStateUnknown{Key: "a/n"},
		cache.DeletedFinalStateUnknown{Key: "a/n", Obj: newNode("a/n")},
	} {
		r := newRig(t, plain(), n)
		r.nodes.OnDelete(event)
		r.groups.OnAdd(newGroup("a/g", "", nil), false)
		assert.Empty(t, r.woken())
	}
}
