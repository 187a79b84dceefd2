package bundle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/retry"
)

type result = apply.Result[*unstructured.Unstructured]

// skip ends an apply because the member is to be left alone. It is the reason.
type skip string

func (s skip) Error() string { return string(s) }

func (m *member) isSettled() bool { return m.Action != "" || m.Err != nil }

// settle applies one member and fills in its entry. earlier holds the entries of the stages before.
func (w *writer) settle(ctx context.Context, m *member, earlier []Entry) {
	if m.isSettled() {
		return
	}
	if w.dryRun && m.crd != nil && m.crd.Action == apply.Created {
		m.Action, m.Reason = apply.Created, notValidated(m.crd.Entry)
		return
	}
	var done result
	attempts := 0
	err := w.budget.Do(ctx, func() (err error) {
		attempts++
		done, err = w.write(ctx, m, attempts == 1)
		if !w.dryRun && !isLost(err) && m.mayLagItsCRD(err) && time.Since(w.crdsReady) < crdLag {
			return retry.Again(err)
		}
		return err
	})
	m.refused = attempts == 1 && !isLost(err) && apierrors.IsForbidden(err)
	if err == nil && m.is(crdKind) && !w.dryRun {
		done.Object, err = w.awaitEstablished(ctx, done.Object)
	}

	reason, skipped := errors.AsType[skip](err)
	switch {
	case err == nil:
		m.Action, m.Changed, m.Object = done.Action, done.Changed, done.Object
	case skipped:
		m.Entry = m.skipped(string(reason))
	case w.dryRun && w.predict(m, err, earlier):
	case m.crd != nil && m.crd.Err != nil && apierrors.IsNotFound(err):
		m.Entry = m.failed("apply", fmt.Errorf("%w, since %s failed", err, m.crd.subject()))
	default:
		m.Entry = m.failed("apply", err)
	}
}

// write is one attempt. Only the first may go by the listing.
func (w *writer) write(ctx context.Context, m *member, first bool) (result, error) {
	client := &guard{
		Client: apply.Dynamic[*unstructured.Unstructured](w.client.Resource(m.Resource).Namespace(m.Namespace)),
		name:   m.Name,
		admit:  func(live *unstructured.Unstructured) error { return w.admit(m, live) },
	}
	live, known := w.listed(m)
	if !known || !first {
		var err error
		if live, err = client.read(ctx, m.Name); err != nil {
			return result{}, err
		}
	}
	if err := w.admit(m, live); err != nil {
		return result{}, err
	}
	client.last, client.unread, client.adopting = live, true, live != nil && setOf(live) == ""

	opts := apply.Options{
		FieldManager: inventory.FieldManager,
		Adopt:        w.AdoptManagers,
		Recreate:     w.Recreate && !isMarkedKeep(m.desired) && (live == nil || !isMarkedKeep(live)),
		DryRun:       w.dryRun,
	}
	if !client.adopting {
		opts.IfHasLabels = labels.Set{inventory.PartOfLabel: w.id}
	}
	cache := func(string) (*unstructured.Unstructured, error) { return live, nil }
	done, err := apply.CreateOrUpdate(ctx, apply.Cached(client, cache, &w.memo), m.desired, opts)
	switch {
	case isLost(err):
		return done, retry.Never(err)
	case err != nil && client.kept:
		return done, retry.Again(err)
	}
	return done, err
}

// listed gives the member's live object, or nil, if the listing can stand in for a read.
func (w *writer) listed(m *member) (live *unstructured.Unstructured, known bool) {
	l := w.listings[m.kind()]
	if l == nil || l.err != nil {
		return nil, false
	}
	if live := l.objects[types.NamespacedName{Namespace: m.Namespace, Name: m.Name}]; live != nil {
		return live, live.GroupVersionKind() == m.GroupVersionKind
	}
	// An object outside the set is not listed. Taking it for absent is safe, since
	// the write is create-only, but fakes do not honour that. And where such an
	// object is likely, reading is the cheaper way to find it.
	realServer := w.inventory.Object != nil && w.inventory.Object.GetUID() != "" && w.inventory.Object.GetResourceVersion() != ""
	return nil, realServer && !w.Adopt && !m.is(namespaceKind) && !m.is(jobKind)
}

// admit says why the member may not be written over live, which is nil if it is absent.
func (w *writer) admit(m *member, live *unstructured.Unstructured) error {
	switch {
	case live == nil && w.hasRun(m):
		return skip("its TTL has removed it, whether it succeeded or failed; change it to run it again")
	case live == nil:
		return nil
	case live.GetDeletionTimestamp() != nil && w.hasRun(m) && setOf(live) == w.id:
		return skip("it has run, and its TTL is removing it")
	case !m.is(namespaceKind) || setOf(live) == w.id:
		return w.mayWrite(m, live, w.Adopt)
	case live.GetDeletionTimestamp() != nil:
		return apply.ErrTerminating
	}
	return skip("it exists outside this set, and is used as it is")
}

// mayLagItsCRD reports whether the server may have judged m by the CRD that this run has replaced.
func (m *member) mayLagItsCRD(err error) bool {
	return err != nil && m.crd != nil && m.crd.wrote() &&
		(apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || strings.Contains(err.Error(), "failed to create typed patch object"))
}

// predict fills in the entry of a member that failed only because a dry run wrote nothing before it.
func (w *writer) predict(m *member, err error, earlier []Entry) bool {
	cause, ok := missingPrerequisite(err, earlier)
	if !ok && m.mayLagItsCRD(err) {
		cause, ok = m.crd.Entry, true
	}
	if !ok {
		return false
	}
	m.Action, m.Reason = apply.Created, notValidated(cause)
	if live, _ := w.listed(m); live != nil {
		m.Action = apply.Updated
	}
	return true
}

func missingPrerequisite(err error, earlier []Entry) (Entry, bool) {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return Entry{}, false
	}
	message := err.Error()
	// The details survive where a Secret's error has been redacted.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil {
		details := status.ErrStatus.Details
		message = fmt.Sprintf("%s %q not found", schema.GroupResource{Group: details.Group, Resource: details.Kind}, details.Name)
	}
	for _, e := range earlier {
		if e.Action != apply.Created {
			continue
		}
		for _, phrase := range []string{
			fmt.Sprintf("%s %q not found", e.Resource.GroupResource(), e.Name),
			fmt.Sprintf("%s %q not found", strings.ToLower(e.GroupVersionKind.Kind), e.Name),
			fmt.Sprintf("%s %q not found", e.GroupVersionKind.Kind, e.Name),
			fmt.Sprintf("no %s with name %s was found", e.GroupVersionKind.Kind, e.Name),
		} {
			if strings.Contains(message, phrase) {
				return e, true
			}
		}
	}
	return Entry{}, false
}

func notValidated(prerequisite Entry) string {
	return fmt.Sprintf("not validated before %s is %s", prerequisite.subject(), strings.ToLower(string(prerequisite.Action)))
}
