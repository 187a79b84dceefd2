// Package wait brings the states of objects to their waiters.
//
// The waiters of one resource and namespace form a group, which shares a list and a watch.
// A [Set] finds the resource of each object, and runs all the groups of one call.
package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// A Waiter turns the successive states of one object into the end of a wait. It is
// called from one goroutine. Until it is settled, a later state can take its success back.
type Waiter interface {
	Key() types.NamespacedName
	// Observe takes a new state of the object, which is its last if deleted is set.
	Observe(live object.Object, deleted bool)
	// ObserveAbsence says that the object does not exist, although its deletion was not seen.
	ObserveAbsence()
	// End ends the wait with its status as it stands.
	End(err error)
	Result() (ended bool, err error)
	// Settled reports whether it has ended for good. Reopen takes any other end back, until the next state is observed.
	Settled() bool
	Reopen()
}

// A Replayer is a Waiter that needs the last state of an object that has gone unseen.
type Replayer interface {
	// ReplayFrom is a resourceVersion at which the object existed, or "" if nothing is needed.
	ReplayFrom() string
}

// A Selection is a Waiter for all the objects that its client lists. Its key has no name, and it is alone in its group.
type Selection interface {
	// Retain follows each list, and says which objects exist.
	Retain(names sets.Set[string])
}

// A Poller is a Waiter that also depends on time, and on requests of its own, which are called look-ups.
type Poller interface {
	Waiter
	// Tick says that the object's changes up to asOf have all been observed.
	Tick(asOf time.Time)
	LookupIsDue(now time.Time) bool
	// LookUp makes the requests. LookedUp then gets their error, and whether that will last.
	LookUp(ctx context.Context) error
	LookedUp(err error, lasting bool)
}

// A Client lists and watches one resource in one namespace.
type Client struct {
	List  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// LabelSelector narrows both.
	LabelSelector string
}

// NewClient takes the methods of a generated or dynamic client.
func NewClient[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error), open func(context.Context, metav1.ListOptions) (watch.Interface, error)) Client {
	return Client{List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) }, Watch: open}
}

// One runs a waiter until it or ctx ends. In that last case it returns why the server could not be read, if that was so.
func One(ctx context.Context, c Client, w Waiter, maxRetryDelay time.Duration) (lastErr error) {
	g := newGroup([]Waiter{w}, newLimits(maxRetryDelay), func() {})
	return g.endOnError(ctx, g.follow(ctx, c))
}

// Interrupted is the error of a wait whose context has ended.
func Interrupted(ctx context.Context, state string, lastErr error) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(cause, err) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	if lastErr != nil {
		return fmt.Errorf("%w; %s; last error: %w", err, state, lastErr)
	}
	return fmt.Errorf("%w; %s", err, state)
}

// lookupBudget is how long one tick may go on starting look-ups, during which
// no event is read.
const lookupBudget = 100 * time.Millisecond

// A group hands the events of one watch to the waiters that they concern.
type group struct {
	all     []Waiter
	pollers []Poller
	byName  map[string][]Waiter
	open    int  // waiters that have not ended
	failed  bool // one has ended with an error
	watched bool // a list was not enough to end them all

	client    Client
	limits    *limits
	pacer     *retry.Pacer
	lastErr   error  // why the waiters are not being kept up to date now
	afterList func() // called after each list, whether or not it succeeded

	lookupPacer  *retry.Pacer
	lookupsAfter time.Time // the end of the pause after a look-up that failed
	nextLookup   int       // the index of the poller that may look up next
}

// newGroup takes waiters of one resource and namespace.
func newGroup(waiters []Waiter, limits *limits, afterList func()) *group {
	g := &group{all: waiters, byName: make(map[string][]Waiter, len(waiters))}
	g.limits, g.lookupPacer, g.afterList = limits, limits.newPacer(), afterList
	for _, w := range waiters {
		name := w.Key().Name
		g.byName[name] = append(g.byName[name], w)
		if p, ok := w.(Poller); ok {
			g.pollers = append(g.pollers, p)
		}
		if isOpen(w) {
			g.open++
		}
	}
	return g
}

// endOnError ends every waiter if follow returned a lasting error. If ctx ended instead, it
// passes on the error of the request that was being retried.
func (g *group) endOnError(ctx context.Context, err error) (lastErr error) {
	if err == nil || ctx.Err() != nil {
		return err
	}
	for _, w := range g.all {
		if isOpen(w) {
			g.step(w, func() { w.End(err) })
		}
	}
	return nil
}

func (g *group) names() (names []string) {
	for name, waiters := range g.byName {
		if slices.ContainsFunc(waiters, func(w Waiter) bool { return !w.Settled() }) {
			names = append(names, name)
		}
	}
	return names
}

func (g *group) done() bool { return g.open == 0 || g.failed }

// retain tells each waiter whose object is not among those found that it does not exist.
func (g *group) retain(ctx context.Context, found sets.Set[string]) error {
	for _, w := range g.all {
		if s, ok := w.(Selection); ok {
			s.Retain(found)
		} else if !found.Has(w.Key().Name) && !w.Settled() {
			if err := g.replay(ctx, w); err != nil {
				return err
			}
			g.step(w, w.ObserveAbsence)
		}
	}
	return nil
}

// observe passes a state to the waiters of its object. A watch may also carry other objects.
func (g *group) observe(obj runtime.Object, deleted bool) {
	live, ok := obj.(object.Object)
	if !ok || object.IsNil(live) {
		return
	}
	waiters, named := g.byName[live.GetName()]
	if !named {
		waiters = g.byName[everyName]
	}
	for _, w := range waiters {
		if inNamespaceOf(w, live) {
			g.step(w, func() { w.Observe(live, deleted) })
		}
	}
}

func inNamespaceOf(w Waiter, live metav1.Object) bool {
	ns, wanted := live.GetNamespace(), w.Key().Namespace
	return ns == wanted || ns == "" || wanted == ""
}

// tick is called several times a second while a watch is open. The waiters know of the changes up to asOf.
func (g *group) tick(ctx context.Context, asOf time.Time) {
	for _, w := range g.pollers {
		g.step(w, func() { w.Tick(asOf) })
	}
	start := time.Now()
	for range g.pollers {
		if g.failed || ctx.Err() != nil || time.Since(start) > lookupBudget || start.Before(g.lookupsAfter) {
			return
		}
		w := g.pollers[g.nextLookup]
		g.nextLookup = (g.nextLookup + 1) % len(g.pollers)
		if w.LookupIsDue(start) {
			g.step(w, func() { g.lookUp(ctx, w) })
		}
	}
}

// lookUp pauses all the group's look-ups after a failure, so that their cost in an
// outage does not grow with the number of objects.
func (g *group) lookUp(ctx context.Context, w Poller) {
	err := g.limits.request(ctx, g.lookupPacer, w.LookUp)
	if err == nil {
		w.LookedUp(nil, false)
	} else if ctx.Err() == nil {
		delay, lasting := g.lookupPacer.Failed(err)
		g.lookupsAfter = time.Now().Add(delay)
		klog.FromContext(ctx).V(4).Info("Look-up failed", "object", w.Key(), "err", err, "delay", delay)
		w.LookedUp(err, lasting)
	}
}

// step acts on w unless it is settled, and keeps count.
func (g *group) step(w Waiter, act func()) {
	if w.Settled() {
		return
	}
	wasOpen := isOpen(w)
	act()
	ended, err := w.Result()
	if ended && wasOpen {
		g.open--
	} else if !ended && !wasOpen {
		g.open++
	}
	g.failed = g.failed || err != nil
}

func isOpen(w Waiter) bool {
	ended, _ := w.Result()
	return !ended
}
