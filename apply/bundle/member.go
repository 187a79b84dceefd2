package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/manifest"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/internal/object"
)

// member is an object that the caller wants in the set.
type member struct {
	item
	desired *unstructured.Unstructured
	mapping *meta.RESTMapping // nil if it cannot be placed; Err then says why
	crd     *member           // the CRD of the set that defines its kind, if any
	jobHash string
	refused bool // the server forbade it, and so nothing was written
}

// key identifies an object, whatever its version.
type key struct {
	resource        schema.GroupResource
	namespace, name string
}

func (e Entry) key() key { return key{e.Resource.GroupResource(), e.Namespace, e.Name} }

// encodeMembers copies the caller's objects.
func (b *Bundle) encodeMembers(objects []apply.Object) ([]*member, error) {
	members := make([]*member, 0, len(objects))
	var errs []error
	for i, obj := range objects {
		desired, err := b.encode(obj)
		if err != nil {
			errs = append(errs, fmt.Errorf("apply %s: %w", describeAt(i, obj), err))
			continue
		}
		entry := Entry{GroupVersionKind: desired.GroupVersionKind(), Namespace: desired.GetNamespace(), Name: desired.GetName()}
		if reason := manifest.ReasonNotToInstall(desired); reason != "" {
			entry = entry.skipped(reason)
		}
		members = append(members, &member{item: item{entry, stageOf(entry.kind())}, desired: desired})
	}
	if len(errs) == 0 && !slices.ContainsFunc(members, func(m *member) bool { return !m.isSettled() }) {
		return nil, fmt.Errorf("apply bundle %s/%s: %w: it has only hooks that are not for an install", b.opts.Namespace, b.opts.Name, ErrEmpty)
	}
	return members, errors.Join(errs...)
}

// describeAt names an object that may be nil, or lack a kind or a name.
func describeAt(index int, obj apply.Object) string {
	where := fmt.Sprintf("the object at index %d", index)
	if object.IsNil(obj) || obj.GetName() == "" {
		return where
	}
	e := Entry{GroupVersionKind: obj.GetObjectKind().GroupVersionKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
	return strings.TrimSpace(e.subject()) + ", " + where
}

func (b *Bundle) encode(obj apply.Object) (*unstructured.Unstructured, error) {
	desired, err := encode.Object(obj, b.opts.Scheme)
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
	if _, _, err := unstructured.NestedNullCoercingStringMap(desired.Object, "metadata", "labels"); err != nil {
		return nil, errors.New("metadata.labels must map strings to strings")
	}
	return desired, nil
}

// place finds each member's resource and namespace, and sorts the members.
func (r *run) place(ctx context.Context, members []*member) error {
	type answer struct {
		mapping *meta.RESTMapping
		crd     *member
		err     error
	}
	answers := map[schema.GroupVersionKind]answer{}
	// The set's own CRDs come first: discovery lags, and in a dry run never learns of them.
	for _, m := range members {
		if m.is(crdKind) && !m.isSettled() {
			for _, mapping := range servedBy(m.desired) {
				answers[mapping.GroupVersionKind] = answer{mapping: mapping, crd: m}
			}
		}
	}
	seen := map[key]bool{}
	var twice []error
	for _, m := range members {
		a, ok := answers[m.GroupVersionKind]
		if !ok {
			a.mapping, a.err = r.mapKind(ctx, m.kind(), m.GroupVersionKind.Version)
			if a.err == nil {
				a.err = r.checkSpelling(ctx, a.mapping)
			}
			answers[m.GroupVersionKind] = a
		}
		if m.isSettled() {
			// A skipped hook keeps its identity, so that an existing object is not pruned.
			if a.err == nil {
				_ = r.placeAt(m, a.mapping)
			}
			m.mapping = nil
			continue
		}
		if a.err == nil {
			m.crd, a.err = a.crd, r.placeAt(m, a.mapping)
		}
		if a.err != nil {
			m.Entry = m.failed("apply", a.err)
			continue
		}
		if seen[m.key()] {
			twice = append(twice, fmt.Errorf("apply %s: it is given twice", m.subject()))
		}
		seen[m.key()] = true
	}
	slices.SortStableFunc(members, compareItems)
	return errors.Join(twice...)
}

func (r *run) placeAt(m *member, mapping *meta.RESTMapping) (err error) {
	m.Resource = mapping.Resource
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		m.Namespace = ""
	} else {
		m.Namespace = cmp.Or(m.Namespace, r.opts.Namespace)
		if err := checkNamespace(m.Namespace); err != nil {
			return err
		}
	}
	if m.key() == r.inventoryEntry().key() {
		return errors.New("the set's inventory has that name")
	}
	m.desired.SetNamespace(m.Namespace)
	if m.is(jobKind) {
		if m.jobHash, err = inventory.JobHash(m.desired); err != nil {
			return err
		}
	}
	labels := m.desired.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[inventory.PartOfLabel] = r.id
	m.desired.SetLabels(labels)
	m.mapping = mapping
	return nil
}

func (b *Bundle) inventoryEntry() Entry {
	v1 := schema.GroupVersion{Version: "v1"}
	return Entry{
		GroupVersionKind: v1.WithKind("ConfigMap"), Resource: v1.WithResource("configmaps"),
		Namespace: b.inventoryName.Namespace, Name: b.inventoryName.Name,
	}
}
