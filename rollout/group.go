package rollout

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/rollout/internal/feed"
	"github.com/oarlock-go/oarlock/selector"
)

// lookupBudget is how long one tick may go on starting look-ups, during which
// no event is read.
const lookupBudget = 100 * time.Millisecond

// follow runs followers of one kind and namespace on one watch, until all have
// ended, one has failed, or ctx ends. In that last case it returns why the
// server could not be read, if that was so.
func follow[L runtime.Object](ctx context.Context, c ListWatcher[L], followers []*follower, tried func()) (trouble error) {
	g := &group{all: followers, byName: make(map[string][]*follower, len(followers)), open: len(followers)}
	for _, f := range followers {
		g.byName[f.ref.Name] = append(g.byName[f.ref.Name], f)
	}
	source := feed.Feed{
		List:  func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, opts) },
		Watch: c.Watch,
		Tried: tried,
	}
	var err error
	if len(g.byName) == 1 {
		err = selector.ForName(followers[0].ref.Name).ApplyTo(&source.Options)
	}
	if err == nil {
		err = source.Run(ctx, g)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	for _, f := range followers {
		g.step(f, func() { f.abort(err) })
	}
	return nil
}

// A group hands the events of one watch to the followers that they concern.
type group struct {
	all    []*follower
	byName map[string][]*follower
	open   int  // followers that have not ended
	failed bool // one has ended with an error
	turn   int  // the index of the follower that may look up next
}

func (g *group) Done() bool { return g.open == 0 || g.failed }

func (g *group) Retain(all []runtime.Object) {
	found := make(map[*follower]bool, g.open)
	for _, obj := range all {
		g.each(obj, func(f *follower, _ Object) { found[f] = true })
	}
	for _, f := range g.all {
		if !found[f] {
			g.step(f, f.notFound)
		}
	}
}

func (g *group) Update(obj runtime.Object) {
	g.each(obj, func(f *follower, live Object) { f.observe(live, false) })
}

func (g *group) Delete(obj runtime.Object) {
	g.each(obj, func(f *follower, live Object) { f.observe(live, true) })
}

func (g *group) Tick(ctx context.Context, asOf time.Time) {
	for _, f := range g.all {
		g.step(f, func() { f.age(asOf) })
	}
	start := time.Now()
	for range g.all {
		if g.failed || ctx.Err() != nil || time.Since(start) > lookupBudget {
			return
		}
		f := g.all[g.turn]
		g.turn = (g.turn + 1) % len(g.all)
		if f.lookupIsDue(start) {
			g.step(f, func() { f.lookUp(ctx) })
		}
	}
}

// each visits the followers of obj. A fake sends events for other objects too.
func (g *group) each(obj runtime.Object, visit func(*follower, Object)) {
	live, ok := obj.(Object)
	if !ok || isNil(live) {
		return
	}
	for _, f := range g.byName[live.GetName()] {
		if ns := live.GetNamespace(); ns == f.ref.Namespace || ns == "" || f.ref.Namespace == "" {
			g.step(f, func() { visit(f, live) })
		}
	}
}

// step acts on f unless it has ended, and keeps count.
func (g *group) step(f *follower, act func()) {
	if f.ended {
		return
	}
	if act(); f.ended {
		g.open--
		g.failed = g.failed || f.err != nil
	}
}
