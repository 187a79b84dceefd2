package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/redact"
)

// DeleteOptions configure [DeleteIfHasLabels].
type DeleteOptions struct {
	// Propagation says what happens to dependents. Empty means Background for
	// every kind; the server's own default would orphan a Job's pods.
	Propagation metav1.DeletionPropagation

	// GracePeriodSeconds overrides the object's own grace period.
	GracePeriodSeconds *int64

	// DryRun asks the server what would happen, and changes nothing.
	// client-go's fake clientsets ignore dry runs: on them the object is deleted.
	DryRun bool
}

// DeleteIfHasLabels deletes the named object if it carries all of ls. An empty
// name or label set is an error.
//
// It reports [Deleted], also for an object that was already terminating, [Absent]
// if there is none, or [Skipped] if the labels differ. It does not wait for
// finalizers. The delete is conditional on the very state whose labels were
// checked, so an object that is relabelled or replaced meanwhile is checked again.
func DeleteIfHasLabels[T Object](ctx context.Context, c Client[T], name string, ls labels.Set, opts DeleteOptions) (Result[T], error) {
	d := deletion[T]{name: name, labels: ls, opts: opts}
	d.server, d.cache = unwrap(c)
	if err := d.validate(); err != nil {
		return Result[T]{}, d.fail(err)
	}
	result, err := retryRaces(ctx, func() (Result[T], error) { return d.attempt(ctx) })
	if err != nil {
		return Result[T]{}, d.fail(err)
	}
	if result.Action != Absent {
		logResult(ctx, d.kind(), result, opts.DryRun)
	}
	return result, nil
}

type deletion[T Object] struct {
	server Client[T]
	cache  *cachedClient[T]
	name   string
	labels labels.Set
	opts   DeleteOptions
	last   T // the latest read that found the object
}

func (d *deletion[T]) validate() error {
	switch {
	case d.name == "":
		return errors.New("the name is empty")
	case len(d.labels) == 0:
		return errors.New("the label set is empty, which would match anyone's object")
	case d.opts.GracePeriodSeconds != nil && *d.opts.GracePeriodSeconds < 0:
		return errors.New("the grace period is negative")
	}
	switch d.opts.Propagation {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
		return nil
	}
	return fmt.Errorf("propagation %q is none of Background, Foreground and Orphan", d.opts.Propagation)
}

func (d *deletion[T]) attempt(ctx context.Context) (Result[T], error) {
	live, err := d.server.Get(ctx, d.name, metav1.GetOptions{})
	if err == nil {
		d.last = live
		if !hasLabels(live, d.labels) {
			return Result[T]{Object: live, Action: Skipped}, nil
		}
		if live.GetDeletionTimestamp() == nil {
			err = d.server.Delete(ctx, d.name, d.opts.request(live, true))
		}
	}
	d.forget()
	if isUnknownPath(err) && d.isBuiltIn() {
		// Only a custom resource goes with its kind. Here the object may well exist.
		return Result[T]{}, explainPath(err)
	}
	if apierrors.IsNotFound(err) {
		return Result[T]{Action: Absent}, nil
	}
	return Result[T]{Object: live, Action: Deleted}, err
}

// forget keeps a cache that still shows the object from being believed.
func (d *deletion[T]) forget() {
	switch {
	case d.cache == nil || d.opts.DryRun:
	case encode.IsNil(d.last):
		d.cache.forget(d.cache.lookup(d.name))
	default:
		d.cache.memo.table.Forget(keyOf(d.last))
	}
}

// request returns the options that delete this object and no successor of it
// and, if unmodified is set, only in this state.
func (o DeleteOptions) request(obj metav1.Object, unmodified bool) metav1.DeleteOptions {
	preconditions := &metav1.Preconditions{}
	if uid := obj.GetUID(); uid != "" {
		preconditions.UID = &uid
	}
	if version := obj.GetResourceVersion(); version != "" && unmodified {
		preconditions.ResourceVersion = &version
	}
	return metav1.DeleteOptions{
		Preconditions:      preconditions,
		PropagationPolicy:  new(cmp.Or(o.Propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: o.GracePeriodSeconds,
		DryRun:             dryRunOption(o.DryRun),
	}
}

func (d *deletion[T]) isBuiltIn() bool {
	t := reflect.TypeFor[T]()
	return t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/api/")
}

func (d *deletion[T]) kind() string {
	if gvk, err := encode.Kind(d.last, nil); err == nil {
		return gvk.Kind
	}
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer && t.Elem().Name() != "Unstructured" {
		return t.Elem().Name()
	}
	return "object"
}

func (d *deletion[T]) fail(err error) error {
	namespace := ""
	if !encode.IsNil(d.last) {
		namespace = d.last.GetNamespace()
		if d.kind() == "Secret" {
			content, _ := encode.Live(d.last)
			err = redact.Error(err, content)
		}
	}
	return fmt.Errorf("delete %s: %w", describe(d.kind(), namespace, d.name), err)
}
