package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Member is an object that the caller wants in the set.
type Member struct {
	Step
	Given   apply.Object // the caller's, which is never changed
	Desired *unstructured.Unstructured
	Mapping *meta.RESTMapping // nil if the member is not to be written; its outcome then says why
	CRD     *Member           // the CRD of the set that defines its kind, if any
	JobHash string            // empty unless it is a Job
	Options apply.Options
	Hook    *order.Hook // nil unless it is one
	Digest  string      // of a hook, and of the set that it is run for

	// Unwritten means that the run never came to it, or that the server forbade the first request.
	Unwritten bool
	// Replaces means that the run has deleted its predecessor. Early means that it is applied ahead of its turn.
	Replaces, Early bool
}

// Runs reports whether m is a hook that runs to an end, which a Job and a Pod do.
func (m *Member) Runs() bool { return m.Hook != nil && (m.Is(JobKind) || m.Is("Pod")) }

// JobKey is the key of a Job in the inventory.
func (m *Member) JobKey() string { return m.Namespace + "/" + m.Name }

// Encode copies the caller's objects, and checks what it can without a server. It drops an exact repeat.
func Encode(objects []apply.Object, scheme runtime.ObjectTyper, optionsFor func(apply.Object) apply.Options) ([]*Member, error) {
	members := make([]*Member, 0, len(objects))
	first := map[string]*Member{}
	var errs []error
	for i, obj := range objects {
		m, err := newMember(obj, scheme)
		if err != nil {
			errs = append(errs, fmt.Errorf("apply %s: %w", describeAt(i, obj), err))
			continue
		}
		m.Options = optionsFor(obj)
		m.Options.Recreate = (m.Options.Recreate || m.Hook != nil) && !m.Runs() // Both tools replace a hook.
		key := m.GVK.Group + " " + m.Describe() + " " + m.Message
		if !reflect.DeepEqual(first[key], m) {
			first[key], members = m, append(members, m)
		}
	}
	return members, errlist.Join(errs)
}

// describeAt names an object that may be nil, or lack a kind or a name.
func describeAt(index int, obj apply.Object) string {
	where := fmt.Sprintf("the object at index %d", index)
	if object.IsNil(obj) || obj.GetName() == "" {
		return where
	}
	return object.Describe(obj.GetObjectKind().GroupVersionKind().Kind, obj.GetNamespace(), obj.GetName()) + ", " + where
}

func newMember(obj apply.Object, typer runtime.ObjectTyper) (*Member, error) {
	desired, err := encode.Object(obj, typer)
	if err != nil {
		return nil, err
	}
	if desired.GetName() == "" {
		return nil, fmt.Errorf("the %s has no name", desired.GetKind())
	}
	// Unstructured's getters read a value of the wrong type as an empty one.
	if _, _, err := unstructured.NestedString(desired.Object, "metadata", "namespace"); err != nil {
		return nil, errors.New("metadata.namespace must be a string")
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(desired.Object, "metadata", field); err != nil {
			return nil, fmt.Errorf("metadata.%s must map strings to strings", field)
		}
	}
	gvk := desired.GroupVersionKind()
	m := &Member{Step: Step{GVK: gvk, Namespace: desired.GetNamespace(), Name: desired.GetName(), Stage: stageOf(gvk.GroupKind())}, Given: obj, Desired: desired}
	m.Hook = order.HookOf(desired.GetAnnotations())
	if reason := m.Hook.ReasonNotToInstall(); reason != "" {
		m.Skip(apply.ReasonNotDue, reason)
	}
	return m, nil
}

// RecordOf returns the kinds and namespaces that members are written to.
func RecordOf(members []*Member) inventory.Record {
	record := inventory.NewRecord()
	for _, m := range members {
		if m.Mapping != nil && !m.Unwritten {
			record.Add(m.Kind(), m.Namespace)
		}
	}
	return record
}

// LeavingJobs returns the inventory's records of the Jobs that are not among members, or are there in a version that is never recorded.
func (r *Run) LeavingJobs(members []*Member) inventory.Record {
	leaving := maps.Clone(r.Inventory.Jobs)
	for _, m := range members {
		if m.JobHash != "" && (leaving[m.JobKey()] == m.JobHash || m.Hook == nil && HasTTL(m.Desired)) {
			delete(leaving, m.JobKey())
		}
	}
	return inventory.Record{Jobs: leaving}
}

// HasTTL reports whether a Job is deleted once it has ended.
func HasTTL(job *unstructured.Unstructured) bool {
	ttl, _, _ := unstructured.NestedFieldNoCopy(job.Object, "spec", "ttlSecondsAfterFinished")
	return ttl != nil
}

// served says how the server serves a kind, or why it does not.
type served struct {
	mapping *meta.RESTMapping
	crd     *Member
	err     error
}

// Resolve finds each member's resource and namespace, and gives it the set's label. A member
// that cannot be resolved fails alone. The error is for an object that is given twice.
func (r *Run) Resolve(ctx context.Context, members []*Member) error {
	// Discovery lags the kinds of the set's own CRDs, and in a dry run never learns of them.
	kinds := map[schema.GroupVersionKind]served{}
	for _, m := range members {
		if m.Is(CRDKind) && !m.HasOutcome() {
			for _, mapping := range cluster.ServedBy(m.Desired) {
				kinds[mapping.GroupVersionKind] = served{mapping: mapping, crd: m}
			}
		}
	}
	if r.resolved == nil {
		r.resolved = map[Key]bool{}
	}
	var twice []error
	for _, m := range members {
		s, ok := kinds[m.GVK]
		if !ok {
			s.mapping, s.err = r.Client.Exact(ctx, m.GVK)
			kinds[m.GVK] = s
		}
		err := s.err
		if err == nil {
			err = r.locate(m, s.mapping)
		}
		if m.Hook != nil && meta.IsNoMatchError(err) { // If it is not due, any version's key keeps an existing object from being pruned.
			if other, _ := r.Client.Mapping(ctx, m.Kind()); other != nil {
				_ = r.locate(m, other)
			}
		}
		if m.HasOutcome() {
			continue // A skipped hook needs only its key.
		}
		if err == nil && m.Is(JobKind) {
			m.JobHash, err = inventory.JobHash(m.Desired) // It is stored, and is taken without the set's label.
		}
		if err != nil {
			m.Fail("apply", err)
			continue
		}
		m.Desired.SetLabels(labels.Merge(m.Desired.GetLabels(), labels.Set{inventory.PartOfLabel: r.Inventory.ID}))
		m.Mapping, m.CRD = s.mapping, s.crd
		if r.resolved[m.Key()] {
			twice = append(twice, fmt.Errorf("apply %s: it is given twice, in different forms", m.Describe()))
		}
		r.resolved[m.Key()] = true
	}
	return errlist.Join(twice)
}

// locate sets the member's resource and namespace.
func (r *Run) locate(m *Member, mapping *meta.RESTMapping) error {
	m.Resource = mapping.Resource
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		m.Namespace = ""
	} else {
		m.Namespace = cmp.Or(m.Namespace, r.Inventory.Name.Namespace)
		if err := CheckNamespace(m.Namespace); err != nil {
			return err
		}
	}
	if m.Key() == r.InventoryStep().Key() {
		return errors.New("the set's inventory has that name")
	}
	m.Desired.SetNamespace(m.Namespace)
	return nil
}

// CheckNamespace refuses a name that no namespace can have.
func CheckNamespace(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("invalid namespace %q: %s", name, strings.Join(problems, "; "))
	}
	return nil
}
