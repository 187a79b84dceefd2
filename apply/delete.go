package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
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
	route := routeOf(c)
	var last T // the latest read that found the object
	if err := validateDelete(name, ls, opts); err != nil {
		return Result[T]{}, deleteError(name, last, err)
	}
	matches := func(live object.Object) bool {
		last, _ = live.(T)
		return admit.Labels(live, ls) == nil
	}
	var outcome deletion.Outcome[object.Object]
	var err error
	if other, ok := route.cache.NothingToDelete(memo.KindOfType[T](), name, matches); ok {
		outcome.Last, outcome.Found = other, other != nil
	} else {
		request := metav1.DeleteOptions{GracePeriodSeconds: opts.GracePeriodSeconds, DryRun: server.DryRun(opts.DryRun)}
		if opts.Propagation != "" {
			request.PropagationPolicy = new(opts.Propagation)
		}
		outcome, err = deletion.If(ctx, route.server, name, matches, request)
		if skipped := err == nil && outcome.Found && !outcome.Deleted; route.cache != nil && !opts.DryRun && !skipped {
			route.cache.Invalidate(name, last) // the cache may go on showing the object
			if outcome.Deleted {
				route.cache.Deleted(outcome.Last)
			}
		}
	}
	action := Absent
	switch {
	case err != nil:
		return Result[T]{}, deleteError(name, last, err)
	case outcome.Deleted:
		action = Deleted
	case outcome.Found:
		action = Skipped
	}
	return report[T](ctx, kindName(last), action, write.Outcome{Object: outcome.Last}, Options{DryRun: opts.DryRun})
}

func validateDelete(name string, ls labels.Set, opts DeleteOptions) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(ls) == 0:
		return errors.New("the label set is empty, which would match anyone's object")
	case opts.GracePeriodSeconds != nil && *opts.GracePeriodSeconds < 0:
		return errors.New("the grace period is negative")
	}
	switch opts.Propagation {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
		return nil
	}
	return fmt.Errorf("propagation %q is none of Background, Foreground and Orphan", opts.Propagation)
}

// deleteError names the object in err, and removes a Secret's values from it. last may be nil.
func deleteError[T Object](name string, last T, err error) error {
	return fmt.Errorf("delete %s: %w", object.Describe(kindName(last), namespaceOf(last), name), server.WithoutValuesOf(last, err))
}

// kindName names the kind of obj for a message. If obj is nil, it goes by the Go type.
func kindName[T Object](obj T) string {
	if gvk, err := kind.Of(obj, nil); err == nil {
		return gvk.Kind
	}
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer && t.Elem().Name() != "Unstructured" {
		return t.Elem().Name()
	}
	return "object"
}
