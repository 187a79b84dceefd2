package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/hook"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// applyMember applies one member and fills in its outcome.
func (w *Writer) applyMember(ctx context.Context, m *plan.Member) {
	if m.HasOutcome() {
		return
	}
	if w.DryRun && m.CRD != nil && m.CRD.Action == apply.Created {
		notValidated(m, &m.CRD.Step)
		return
	}
	done, err := w.applyWithRetries(ctx, m)
	if err == nil && m.Is(plan.CRDKind) && !w.DryRun {
		done.Object, err = w.Client.WaitEstablished(ctx, done.Object)
	}

	skip, skipped := errors.AsType[skipError](err)
	switch {
	case err == nil:
		if m.Result = done; m.Replaces && m.Action == apply.Created {
			m.Action = apply.Recreated
		}
	case errors.Is(err, errSecretsNotRecorded): // applyStage comes back to it.
	case skipped:
		m.Skip(skip.reason, skip.message)
	case w.DryRun && w.predict(m, err):
	case m.CRD != nil && m.CRD.Err != nil && apierrors.IsNotFound(err):
		m.Fail("apply", fmt.Errorf("%w, since %s failed", err, m.CRD.Describe()))
	default:
		m.Fail("apply", err)
	}
}

func (w *Writer) applyWithRetries(ctx context.Context, m *plan.Member) (done plan.Result, err error) {
	attempts := 0
	var lost error
	err = w.Client.Budget.DoWithContext(ctx, func(attempt context.Context) (err error) {
		attempts++
		done, err = w.applyOnce(attempt, m, attempts == 1)
		switch {
		case err == nil:
			return nil
		case plan.IsLost(err):
			// Another attempt would create the object with new initial values. The
			// budget must not see this error, since it may put a timeout in its place.
			lost = err
			return nil
		case w.DryRun:
		case errors.Is(err, apply.ErrTerminating) && (m.Stage == plan.Foundations || w.Inventory.IsNew || w.isOrphaning(m)):
			// Other members cannot be written without their Namespace or CRD. And without an
			// inventory, the object is most likely left over from a Delete that has just returned.
			return retry.Transient(err)
		case mayBeOldSchema(m, err) && time.Since(w.crdsReady) < cluster.CRDLag:
			return retry.Transient(err)
		}
		return w.unblocker.unblock(ctx, m, err)
	})
	m.Unwritten = attempts == 1 && apierrors.IsForbidden(err)
	return done, cmp.Or(lost, err)
}

// isOrphaning reports whether the garbage collector is about to remove m's live object, as after a recreation that was killed.
func (w *Writer) isOrphaning(m *plan.Member) bool {
	live, _ := w.listed(m)
	return live != nil && slices.Contains(live.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// applyOnce is one attempt. Only the first may use the listing in place of a read.
func (w *Writer) applyOnce(ctx context.Context, m *plan.Member, first bool) (plan.Result, error) {
	live, known := w.listed(m)
	if !known || !first {
		var err error
		if live, err = w.Client.Get(ctx, m.Resource, m.Namespace, m.Name); err != nil {
			return plan.Result{}, err
		}
	}
	client := w.Client.Objects(m.Resource, m.Namespace)
	client = apply.Cached(client, func(string) (*unstructured.Unstructured, error) { return live, nil }, w.Memo)
	opts, mayReplace := m.Options, m.Options.Recreate || m.Options.GrowClaims && live != nil
	opts.Recreate = opts.Recreate || w.hasBackups && live == nil // so that a create looks for its backup
	hook.Set(&opts, hook.Options{
		Prefetched: true,
		Live:       live,
		Source:     m.Given,
		Admit: func(obj object.Object) error {
			live, _ := obj.(*unstructured.Unstructured)
			return w.admit(m, live)
		},
		MayRecreate: func(live object.Object) bool { // by the rules of a prune
			return mayReplace && !plan.IsKept(live) && !plan.IsKept(m.Desired) && (w.MayLoseData || !keep.HoldsData(m.Kind()))
		},
		Dynamic:      w.Client.Interface,
		Namespace:    cmp.Or(m.Namespace, w.Inventory.Name.Namespace),
		BackupLabels: w.backupLabels,
		NeverExisted: w.Inventory.IsNew,
	})
	return apply.CreateOrUpdate(ctx, client, m.Desired, opts)
}

// predictChange says what applying m as an ordinary member would do, without a recreation.
func (w *Writer) predictChange(ctx context.Context, m *plan.Member) (done plan.Result, err error) {
	trial := *m
	trial.Hook, trial.Options.DryRun, trial.Options.Recreate, trial.Options.GrowClaims = nil, true, false, false
	err = w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		done, err = w.applyOnce(ctx, &trial, true)
		return err
	})
	return done, err
}

// listed returns the member's live object, or nil. known is false if the listing cannot stand in for a read.
func (w *Writer) listed(m *plan.Member) (live *unstructured.Unstructured, known bool) {
	listing := w.Lister.Listings[m.Kind()]
	if listing == nil || listing.Err != nil || m.Runs() || m.Replaces {
		return nil, false
	}
	if live := w.Lister.Find(m.Kind(), m.Namespace, m.Name); live != nil {
		return live, live.GroupVersionKind() == m.GVK
	}
	// An object outside the set is not listed. It is safe to assume that there is
	// none, since the write then fails if there is. Where one is likely, a read is cheaper.
	likely := w.MayAdopt && w.event != order.Install || m.Is(plan.NamespaceKind) || m.Is(plan.JobKind)
	return nil, !likely && w.Inventory.Object != nil && fakes.HonorsWriteOptions(w.Inventory.Object)
}

// mayBeOldSchema reports whether the server may have refused m by the CRD that this run has replaced.
func mayBeOldSchema(m *plan.Member, err error) bool {
	return err != nil && m.CRD != nil && m.CRD.Wrote() &&
		(apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || strings.Contains(err.Error(), "failed to create typed patch object"))
}

// skipError ends an apply because the member is to be left alone.
type skipError struct {
	reason  apply.Reason
	message string
}

func (s skipError) Error() string { return s.message }

// admit says why m may not be written over live, which is nil if the object is absent.
func (w *Writer) admit(m *plan.Member, live *unstructured.Unstructured) error {
	if live == nil {
		if w.hasRun(m) {
			return skipError{apply.ReasonNotDue, "its TTL has removed it, whether it succeeded or failed; change it to run it again"}
		}
		return nil
	}
	set := inventory.SetOf(live)
	inSet, terminating := set == w.Inventory.ID, live.GetDeletionTimestamp() != nil
	var why string
	switch {
	case terminating && inSet && w.hasRun(m):
		return skipError{apply.ReasonNotDue, "it has run, and its TTL is removing it"}
	case !inSet && m.Is(plan.NamespaceKind) && terminating:
		return apply.ErrTerminating
	case !inSet && m.Is(plan.NamespaceKind):
		return skipError{apply.ReasonNotOwned, "it exists outside this set, and is used as it is"}
	case w.Inventory.Labels(live):
		// The caller has named the object, so the label is enough, whoever wrote it. That
		// is how a set finds its members again after they were restored from a backup.
		return nil
	case inSet:
		why = "it only inherited the set's label from its parent"
	case set != "":
		why = "it belongs to another set, " + cmp.Or(w.setNames()[set], "whose inventory has the label "+inventory.IDLabel+"="+set)
	case live.GetLabels()[inventory.IDLabel] != "":
		why = "it is the inventory of another set"
	case !w.MayAdopt:
		why = "it exists outside this set, and adopting was not asked for"
	case keep.IsMarked(live) && !keep.IsMarked(m.Desired):
		why = "it is marked to be kept, and adopting it needs the same mark in the manifest"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", apply.ErrNotOwned, why)
}

// mention is how an error can name an object: by its resource or its kind, in lower case.
type mention struct{ what, namespace, name string }

// missing matches the two ways in which the server says that an object does not exist.
var missing = regexp.MustCompile(`([\w.-]+) "([^"]+)" not found|no (\w+) with name (\S+) was found`)

// predict fills in the outcome of a member that failed only because a dry run did
// not create what it needs. It reports false for any other failure.
func (w *Writer) predict(m *plan.Member, err error) bool {
	cause := w.missingPrerequisite(m, err)
	if cause == nil && mayBeOldSchema(m, err) {
		cause = &m.CRD.Step
	}
	if blocked, is := errors.AsType[wouldUnblock](err); is {
		cause = blocked.blocker
	}
	if cause == nil {
		return false
	}
	notValidated(m, cause)
	if live, _ := w.listed(m); live != nil {
		m.Action = apply.Updated
	}
	return true
}

// missingPrerequisite returns the object that err calls missing, if the run would have created it.
func (w *Writer) missingPrerequisite(m *plan.Member, err error) *plan.Step {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil
	}
	message := err.Error()
	// The details survive where a Secret's error has been redacted.
	if status, _ := retry.Status(err); apierrors.IsNotFound(err) && status.Details != nil {
		details := status.Details
		message = fmt.Sprintf("%s %q not found", schema.GroupResource{Group: details.Group, Resource: details.Kind}, details.Name)
	}
	for _, match := range missing.FindAllStringSubmatch(message, -1) {
		what, name := strings.ToLower(match[1]+match[3]), match[2]+match[4]
		if step := cmp.Or(w.predicted[mention{what, m.Namespace, name}], w.predicted[mention{what, "", name}]); step != nil {
			return step
		}
	}
	return nil
}

func notValidated(m *plan.Member, prerequisite *plan.Step) {
	m.Action, m.Reason = apply.Created, apply.ReasonNotValidated
	m.Message = fmt.Sprintf("not validated before %s is %s", prerequisite.Describe(), strings.ToLower(string(prerequisite.Action)))
}
