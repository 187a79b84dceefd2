package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/prune"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Options name a set and say how to reach its objects.
type Options struct {
	// Name is required, and is a DNS subdomain. With Namespace it identifies
	// the set: change either, and you have another set.
	Name string
	// Namespace holds the inventory and the objects that name no namespace. It
	// must exist, or be one of the set's objects. Empty means "default".
	Namespace string
	// Scheme finds the kind of a custom Go type whose TypeMeta is empty.
	Scheme runtime.ObjectTyper
	// Concurrency bounds the requests in flight. Zero means 32. The client's own
	// rate limit still holds, and client-go's default is 5 requests a second.
	Concurrency int
	// RetryFor is how long a call retries transient errors, such as those of a
	// restarting server, and waits for a CRD or a finalizer. Zero means a minute.
	RetryFor time.Duration
	// MaxRetryDelay is the longest pause between two attempts at a failing request.
	// Zero means the default policy, which docs/retries.md describes.
	MaxRetryDelay time.Duration
	// Metadata is optional. With it, the lists that pruning needs transfer only
	// metadata. Without it they transfer whole objects, in small pages.
	Metadata metadata.Interface
}

// Bundle is a named set of objects in a cluster. It is safe for concurrent use,
// but runs on one set should not overlap, in this process or any other: each
// would prune what only the other applied. See [ErrConcurrentRun].
type Bundle struct {
	client dynamic.Interface
	mapper meta.RESTMapper
	opts   Options
	memo   apply.Memo
}

// New checks its arguments and sends no request.
//
// A mapper that caches should be a [meta.ResettableRESTMapper], as client-go's
// deferred discovery mapper is, or reload itself, as controller-runtime's does.
func New(client dynamic.Interface, mapper meta.RESTMapper, opts Options) (*Bundle, error) {
	opts.Namespace = cmp.Or(opts.Namespace, metav1.NamespaceDefault)
	opts.Concurrency = cmp.Or(opts.Concurrency, 32)
	opts.RetryFor = cmp.Or(opts.RetryFor, time.Minute)
	if err := check(client, mapper, opts); err != nil {
		return nil, fmt.Errorf("make bundle %q: %w", opts.Name, err)
	}
	return &Bundle{client: client, mapper: mapper, opts: opts}, nil
}

func check(client dynamic.Interface, mapper meta.RESTMapper, opts Options) error {
	const maxName = validation.DNS1123SubdomainMaxLength - len(inventory.NamePrefix)
	switch {
	case object.IsNil(client), object.IsNil(mapper):
		return errors.New("a client and a mapper are required")
	case opts.Metadata != nil && object.IsNil(opts.Metadata):
		return errors.New("the option Metadata is a nil pointer")
	case opts.Name == "":
		return errors.New("a name is required")
	case len(opts.Name) > maxName, len(validation.IsDNS1123Subdomain(opts.Name)) > 0:
		return fmt.Errorf("the name must be at most %d lower-case letters, digits, dashes and dots, and start and end with a letter or digit", maxName)
	case opts.Concurrency < 0, opts.RetryFor < 0:
		return errors.New("the options Concurrency and RetryFor must not be negative")
	}
	return errors.Join(plan.CheckNamespace(opts.Namespace), retry.CheckMaxDelay(opts.MaxRetryDelay))
}

// start begins a call of Apply or Delete by reading the inventory.
func (b *Bundle) start(ctx context.Context, dryRun bool, progress func(Entry)) (*plan.Run, error) {
	budget := &retry.Budget{Limit: b.opts.RetryFor, MaxDelay: b.opts.MaxRetryDelay}
	client := cluster.New(ctx, b.client, b.opts.Metadata, b.mapper, budget, b.opts.Concurrency)
	store, err := inventory.Load(ctx, client, b.opts.Namespace, b.opts.Name, dryRun)
	if err != nil {
		return nil, err
	}
	run := &plan.Run{Client: client, Inventory: store, Lister: store.NewLister(), DryRun: dryRun, Progress: func(*plan.Step) {}}
	if progress != nil {
		run.Progress = func(step *plan.Step) { progress(entryOf(step)) }
	}
	return run, nil
}

// DeleteOptions change what one call of [Bundle.Delete] may do.
type DeleteOptions struct {
	// AllowDataLoss lets it remove Namespaces, CRDs, PersistentVolumes, their claims and volume snapshots.
	AllowDataLoss bool
	// DryRun changes nothing, and reports what would happen.
	DryRun bool
	// Progress is as in [ApplyOptions].
	Progress func(Entry)
}

// Delete removes the members of the set in reverse order of wave and stage. It finds
// them through the inventory, and so needs no manifests. A member that it keeps is reported
// as Skipped, with the reason.
//
// The last entry is the inventory's. It is Skipped while any member remains, so
// that a later Delete or Apply finds that member, and Absent if there is no such set.
//
// Delete waits for the finalizers of custom resources before it removes what
// may be their operator. Other objects may still be terminating when it returns.
func (b *Bundle) Delete(ctx context.Context, opts DeleteOptions) (Report, error) {
	run, err := b.start(ctx, opts.DryRun, opts.Progress)
	if err != nil {
		return Report{}, err
	}
	last := run.InventoryStep()
	if run.Inventory.IsNew {
		last.Action = apply.Absent
	} else if err = prune.Unwanted(ctx, run, nil, opts.AllowDataLoss); err != nil || slices.ContainsFunc(run.Reported, (*plan.Step).Remains) {
		last.Skip(apply.ReasonNeeded, "it is the inventory of the members that remain")
		if err == nil {
			err = run.Inventory.ExpectInstall(ctx)
		}
	} else if last.Err = prune.Inventory(ctx, run); last.Err == nil {
		last.Action = apply.Deleted
	}
	run.Report(last)
	return reportOf(run), errors.Join(err, last.Err)
}

// Report says what a call did, also when it failed.
type Report struct {
	// Entries has the applied objects by wave, stage, kind, namespace and name, and
	// then those that are no longer in the set, in the reverse of that order.
	// One that was deleted early, since it blocked a write, is first among those.
	// A hook has a further entry each time that it runs again, fails or is deleted.
	Entries []Entry
}

// Objects returns the server's copy of each object that was created, updated or
// unchanged. Give them to rollout.WaitAll to wait for the set. The report of a Delete has none: see [Report.Deleted].
func (r Report) Objects() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, entry := range r.Entries {
		if entry.Object != nil {
			objects = append(objects, entry.Object)
		}
	}
	return objects
}

// Deleted names each object that was deleted, by its kind, namespace and name. Give them to rollout.WaitDeleted.
func (r Report) Deleted() (objects []*unstructured.Unstructured) {
	for _, entry := range r.Entries {
		if entry.Action == apply.Deleted {
			obj := &unstructured.Unstructured{}
			obj.SetGroupVersionKind(entry.GroupVersionKind)
			obj.SetNamespace(entry.Namespace)
			obj.SetName(entry.Name)
			objects = append(objects, obj)
		}
	}
	return objects
}

// Entry is the outcome for one object. It has an Action or an Err.
type Entry struct {
	GroupVersionKind schema.GroupVersionKind
	// Resource is empty if the kind is unknown.
	Resource        schema.GroupVersionResource
	Namespace, Name string

	// Action is Skipped for an object that was left alone on purpose.
	Action apply.Action
	// Changed lists the paths of the fields that an update changed.
	Changed []string
	// Diff has their old and new values, if [ApplyOptions].Diff is set. It never has a Secret's.
	Diff apply.Diff
	// Overwrote names the other field managers whose values an update replaced or removed.
	Overwrote []string
	// Warning is empty unless the write did less than you may expect. See [apply.Result].
	Warning string
	// Removed has, by field manager, the paths of others that a repair removed. See [apply.Result].
	Removed map[string][]string
	// Reason is set if the object was skipped, is a hook that its policy deleted, or could not be validated by a dry run.
	Reason apply.Reason
	// Message explains the Reason to people. Its wording may change.
	Message string
	// Err names the object and wraps the cause.
	Err error
	// Object is the server's copy of an object that was created, updated or
	// unchanged, and otherwise nil. A dry run may lack it, and so does a hook
	// that is deleted once it has run. It may be a Secret.
	Object *unstructured.Unstructured
}

// String gives a line such as "Deployment shop/web: updated (spec.replicas)".
// It holds no field's value, unless the server quoted one in an error.
// Line breaks and control characters are escaped, so it is safe to print.
func (e Entry) String() string {
	if e.Err != nil {
		return object.Escape("failed to " + e.Err.Error())
	}
	allPaths := func(paths []string) string { return strings.Join(paths, ", ") }
	name := object.Describe(e.GroupVersionKind.Kind, e.Namespace, e.Name)
	text := object.DescribeOutcome(name, string(e.Action), cmp.Or(e.Message, allPaths(e.Changed)), e.Removed, allPaths)
	if len(e.Overwrote) > 0 {
		text += "; overwrote " + strings.Join(e.Overwrote, ", ")
	}
	if e.Warning != "" {
		text += "; " + e.Warning
	}
	return object.Escape(text)
}

func entryOf(s *plan.Step) Entry {
	return Entry{
		GroupVersionKind: s.GVK, Resource: s.Resource, Namespace: s.Namespace, Name: s.Name,
		Action: s.Action, Changed: s.Changed, Removed: s.Removed, Reason: s.Reason, Message: s.Message, Err: s.Err, Object: s.Object,
		Diff: s.Diff, Overwrote: s.Overwrote, Warning: s.Warning,
	}
}

func reportOf(run *plan.Run) (report Report) {
	for _, step := range run.Reported {
		report.Entries = append(report.Entries, entryOf(step))
	}
	return report
}
