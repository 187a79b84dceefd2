package bundle

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
)

// Report says what a call did, also when it failed.
type Report struct {
	// Entries has the applied objects by stage, kind, namespace and name, and
	// then those that are no longer in the set, in the reverse of that order.
	Entries []Entry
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
	// Reason tells people why an object was skipped, or what a dry run could not validate.
	Reason string
	// Err names the object and wraps the cause.
	Err error
	// Object is the server's copy of an object that was created, updated or
	// unchanged, and otherwise nil. A dry run may lack it. It may be a Secret.
	Object *unstructured.Unstructured
}

// String gives a line such as "Deployment shop/web: updated (spec.replicas)".
// It holds no field's value, unless the server quoted one in an error.
func (e Entry) String() string {
	if e.Err != nil {
		return "failed to " + e.Err.Error()
	}
	line := e.subject() + ": " + strings.ToLower(string(e.Action))
	switch {
	case e.Reason != "":
		line += " (" + e.Reason + ")"
	case len(e.Changed) > 0:
		line += " (" + strings.Join(e.Changed, ", ") + ")"
	}
	return line
}

// subject names the object, with anything unprintable escaped.
func (e Entry) subject() string {
	quoted := strconv.Quote(e.GroupVersionKind.Kind + " " + klog.KRef(e.Namespace, e.Name).String())
	return quoted[1 : len(quoted)-1]
}

func (e Entry) kind() schema.GroupKind { return e.GroupVersionKind.GroupKind() }

func (e Entry) skipped(reason string) Entry {
	e.Action, e.Reason = apply.Skipped, reason
	return e
}

// failed names the object, unless package apply already has.
func (e Entry) failed(verb string, err error) Entry {
	if !strings.HasPrefix(err.Error(), verb+" "+e.subject()+":") {
		err = fmt.Errorf("%s %s: %w", verb, e.subject(), err)
	}
	e.Action, e.Changed, e.Object, e.Err = "", nil, nil, err
	return e
}

// failures joins the entries' errors. Of those that only say that ctx has ended, it takes the first.
func failures(ctx context.Context, entries []Entry) error {
	var errs []error
	ended := false
	for _, entry := range entries {
		if entry.Err != nil && errors.Is(entry.Err, ctx.Err()) && !isLost(entry.Err) {
			if ended {
				continue
			}
			ended = true
		}
		errs = append(errs, entry.Err)
	}
	return errors.Join(errs...)
}

// isLost reports whether a recreation deleted the object and could not create it again.
func isLost(err error) bool {
	_, lost := errors.AsType[*apply.LostError](err)
	return lost
}
