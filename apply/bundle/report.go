package bundle

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// Report says what a call did, also when it failed.
type Report struct {
	// Entries has the applied objects by stage, kind, namespace and name, and
	// then those that are no longer in the set, in the reverse of that order.
	// One that was deleted early, since it blocked a write, is first among those.
	Entries []Entry
}

// Objects returns the server's copy of each object that was created, updated or
// unchanged. Give them to rollout.WaitAll to wait for the set.
func (r Report) Objects() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, entry := range r.Entries {
		if entry.Object != nil {
			objects = append(objects, entry.Object)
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
	line := plan.Entry(e).Describe() + ": " + strings.ToLower(string(e.Action))
	switch {
	case e.Reason != "":
		line += " (" + e.Reason + ")"
	case len(e.Changed) > 0:
		line += " (" + strings.Join(e.Changed, ", ") + ")"
	}
	return line
}

func reportOf(run *plan.Run) Report {
	var report Report
	for _, entry := range run.Entries {
		report.Entries = append(report.Entries, Entry(entry))
	}
	return report
}
