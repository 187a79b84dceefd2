package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/hook"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// call is one CreateOrUpdate, CreateIfAbsent or UpdateStatus. It hands each step, a package
// below internal, the options that concern it.
type call struct {
	route route
	opts  Options
	hook  hook.Options

	server  server.Server
	rules   admit.Rules
	writer  write.Writer
	desired plan.Desired // set by encode
}

// idleCalls holds zeroed calls. New ones would be a tenth of all that a quiet reconcile allocates.
var idleCalls = sync.Pool{New: func() any { return new(call) }}

// answerFromCache ends a call that has made no request, so that nothing refers to it any more.
func answerFromCache[T Object](ctx context.Context, c *call, action Action, cached Object) (Result[T], error) {
	kind, opts := c.server.GVK.Kind, c.opts
	*c = call{}
	idleCalls.Put(c)
	return report[T](ctx, kind, action, write.Outcome{Object: cached}, opts)
}

// newCall makes only the checks that are cheap enough for a call that a cache answers.
func newCall(route route, desired Object, opts Options) (*call, error) {
	if object.IsNil(desired) {
		return nil, fmt.Errorf("apply %T: the object is nil", desired)
	}
	if opts.Scheme == nil && route.cluster != nil {
		opts.Scheme = route.cluster.Scheme()
	}
	c := idleCalls.Get().(*call)
	c.route, c.opts, c.hook = route, opts, hook.In(opts.internalOptions)
	c.route.cache = cmp.Or(c.hook.Cache, route.cache)
	c.server = server.Server{Client: route.server, Like: desired, Force: !opts.FailOnConflict, DryRun: opts.DryRun}
	c.rules = admit.Rules{Desired: desired, Labels: opts.IfHasLabels, Custom: c.hook.Admit}
	var err error
	switch c.server.GVK, err = kind.Of(desired, opts.Scheme); {
	case err != nil:
	case desired.GetName() == "":
		err = errors.New("the object has no name")
	case opts.FieldManager == "":
		err = errors.New("no field manager: set Options.FieldManager")
	case slices.Contains(opts.Adopt, ""):
		err = errors.New("an entry of Options.Adopt is empty")
	case slices.Contains(opts.AdoptOnce, ""):
		err = errors.New("an entry of Options.AdoptOnce is empty")
	case opts.Owner != nil:
		err = c.relateToOwner()
	}
	if err != nil {
		return nil, c.fail(err)
	}
	c.writer = write.Writer{
		Server: &c.server, Manager: ownership.Manager{Name: opts.FieldManager, Adopt: opts.Adopt, AdoptOnce: opts.AdoptOnce},
		Admit: c.rules.Admit, Pinned: c.rules.Guard() || len(opts.Initial)+len(opts.IfAbsent) > 0,
	}
	return c, nil
}

func (c *call) relateToOwner() error {
	owner, err := mark.NewOwner(c.opts.Owner, c.opts.Scheme)
	c.rules.Child = &mark.Relation{
		Owner:    owner,
		Child:    mark.ID{Kind: c.server.GVK.GroupKind(), Namespace: c.server.Like.GetNamespace(), Name: c.server.Like.GetName()},
		Manager:  c.opts.FieldManager,
		Adopt:    slices.Concat(c.opts.Adopt, c.opts.AdoptOnce), // an interrupted adoption leaves the old mark
		TakeOver: c.opts.TakeOverLabels,
		Detached: c.hook.Detached || keep.IsMarked(c.server.Like) || keep.HoldsData(c.server.GVK.GroupKind()) && !c.hook.AllowDataLoss,
		NoBlock:  c.opts.NoBlockOwnerDeletion,
	}
	if c.route.cache != nil && c.hook.Cache == nil { // package children has looked already
		if cached, ok := c.route.cache.Lookup(c.server.Like.GetName()); ok && keep.IsMarked(cached) {
			c.rules.Child.Detached = true
		}
	}
	return err
}

func (c *call) describe() string {
	return object.Describe(cmp.Or(c.server.GVK.Kind, "object"), c.server.Like.GetNamespace(), c.server.Like.GetName())
}

func (c *call) beginCheck() *memo.Check {
	return memo.Begin(c.route.cache, memo.Request{Writer: &c.writer, Desired: &c.desired, Child: c.rules.Child, Initial: c.opts.Initial, IfAbsent: c.opts.IfAbsent})
}

// encode turns the caller's object into the fields that it sets. It must come before any read or write.
func (c *call) encode() (err error) {
	source := cmp.Or(c.hook.Source, c.server.Like)
	if c.desired, err = plan.NewDesired(c.server.Like, source, c.opts.Scheme, c.opts.Initial, c.opts.IfAbsent); err == nil && c.rules.Child != nil {
		err = c.rules.Child.Stamp(c.desired.Body)
	}
	if len(c.opts.AdoptOnce) > 0 && len(fieldset.Shape(c.desired.Body, nil)) == 0 {
		c.writer.Manager.AdoptOnce = nil // the server keeps no empty entry, so every call would be the first
	}
	c.server.Redact(c.desired.Body)
	return err
}

// read returns the live object if the call may act on it, and nil if it is absent.
func (c *call) read(ctx context.Context) (*plan.Live, error) {
	obj, err := c.hook.Live, error(nil)
	if !c.hook.Prefetched {
		if obj, err = c.server.Get(ctx); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	c.hook.Prefetched = false
	if object.IsNil(obj) {
		return nil, cmp.Or(c.rules.Admit(nil), c.desired.CheckInitialKeys(nil))
	}
	if child := c.rules.Child; child != nil && !child.Detached && keep.IsMarked(obj) { // anyone may give a live child the annotation
		child.Detached = true
		if err := c.encode(); err != nil {
			return nil, err
		}
	}
	live, err := c.writer.Observe(obj)
	if err == nil {
		err = cmp.Or(c.rules.Admit(obj), c.desired.CheckInitialKeys(live.Content))
	}
	if err != nil || !recreate.IsReplacement(obj) {
		return live, err
	}
	if obj, err = c.recreator().Finish(ctx, obj); err != nil {
		return nil, err
	}
	return c.writer.Observe(obj)
}

// beforeWrite asks the hook. live is nil if the object is absent.
func (c *call) beforeWrite(live *plan.Live) error {
	if c.hook.BeforeWrite == nil {
		return nil
	}
	var obj object.Object
	if live != nil {
		obj = live.Object
	}
	if err := c.hook.BeforeWrite(obj); err != nil {
		return refusal.Final(err)
	}
	return nil
}

// create creates an object that was found absent, from its backup if a recreation was interrupted.
func (c *call) create(ctx context.Context) (outcome write.Outcome, err error) {
	if c.mayHaveBackup() {
		if outcome, err = c.recreator().Resume(ctx); err != nil || outcome.Object != nil {
			return outcome, err
		}
	}
	if outcome.Object, err = c.writer.Create(ctx, c.desired); err != nil {
		return outcome, err
	}
	// In a dry run, controller-runtime's fake returns an empty object.
	if err := c.rules.ChildNamespace(outcome.Object); err != nil && (!c.opts.DryRun || outcome.Object.GetNamespace() != "") {
		return outcome, fmt.Errorf("%w; it was created without a valid mark, so delete it", err)
	}
	return outcome, nil
}
