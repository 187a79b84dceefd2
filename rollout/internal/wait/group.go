package wait

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/listwatch"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
	"github.com/oarlock-go/oarlock/selector"
)

// lookupBudget is how long one tick may go on starting look-ups, during which
// no event is read.
const lookupBudget = 100 * time.Millisecond

// watchAll runs waiters of one kind and namespace on one watch, until all have
// ended, one has failed, or ctx ends. In that last case it returns why the
// server could not be read, if that was so.
func watchAll(ctx context.Context, c Client, waiters []*waiter, tried func()) (lastErr error) {
	g := &group{all: waiters, byName: make(map[string][]*waiter, len(waiters)), open: len(waiters)}
	for _, w := range waiters {
		g.byName[w.ref.Name] = append(g.byName[w.ref.Name], w)
	}
	loop := listwatch.Loop{
		List:  c.List,
		Watch: c.Watch,
		Tried: tried,
	}
	var err error
	if len(g.byName) == 1 {
		err = selector.ForName(waiters[0].ref.Name).ApplyTo(&loop.Options)
	}
	if err == nil {
		err = loop.Run(ctx, g)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	for _, w := range waiters {
		g.step(w, func() { w.abort(err) })
	}
	return nil
}

// A group hands the events of one watch to the waiters that they concern.
type group struct {
	all    []*waiter
	byName map[string][]*waiter
	open   int  // waiters that have not ended
	failed bool // one has ended with an error
	turn   int  // the index of the waiter that may look up next
}

func (g *group) Done() bool { return g.open == 0 || g.failed }

func (g *group) Retain(all []runtime.Object) {
	found := make(map[*waiter]bool, g.open)
	for _, obj := range all {
		g.each(obj, func(w *waiter, _ workload.Object) { found[w] = true })
	}
	for _, w := range g.all {
		if !found[w] {
			g.step(w, w.notFound)
		}
	}
}

func (g *group) Update(obj runtime.Object) {
	g.each(obj, func(w *waiter, live workload.Object) { w.observe(live, false) })
}

func (g *group) Delete(obj runtime.Object) {
	g.each(obj, func(w *waiter, live workload.Object) { w.observe(live, true) })
}

func (g *group) Tick(ctx context.Context, asOf time.Time) {
	for _, w := range g.all {
		g.step(w, func() { w.checkGrace(asOf) })
	}
	start := time.Now()
	for range g.all {
		if g.failed || ctx.Err() != nil || time.Since(start) > lookupBudget {
			return
		}
		w := g.all[g.turn]
		g.turn = (g.turn + 1) % len(g.all)
		if w.lookupIsDue(start) {
			g.step(w, func() { w.lookUp(ctx) })
		}
	}
}

// each visits the waiters of obj. A watch may also carry other objects.
func (g *group) each(obj runtime.Object, visit func(*waiter, workload.Object)) {
	live, ok := obj.(workload.Object)
	if !ok || object.IsNil(live) {
		return
	}
	for _, w := range g.byName[live.GetName()] {
		if ns := live.GetNamespace(); ns == w.ref.Namespace || ns == "" || w.ref.Namespace == "" {
			g.step(w, func() { visit(w, live) })
		}
	}
}

// step acts on w unless it has ended, and keeps count.
func (g *group) step(w *waiter, act func()) {
	if w.ended {
		return
	}
	if act(); w.ended {
		g.open--
		g.failed = g.failed || w.err != nil
	}
}
