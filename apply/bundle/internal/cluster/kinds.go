package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply/internal/discovery"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Mapping asks the mapper for a kind. The mapper may be out of date, so the
// first miss in a run refreshes it.
func (c *Client) Mapping(ctx context.Context, kind schema.GroupKind, versions ...string) (mapping *meta.RESTMapping, err error) {
	mapper := meta.ToRESTMapperWithContext(c.mapper)
	err = c.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		if mapping, err = mapper.RESTMappingWithContext(ctx, kind, versions...); meta.IsNoMatchError(err) {
			c.refreshMapper()
			mapping, err = mapper.RESTMappingWithContext(ctx, kind, versions...)
		}
		return err
	})
	return mapping, err
}

// Exact is Mapping for a manifest's kind. It refuses one in lower case, which mappers accept
// but the server does not, and to which the rules for its kind would not apply.
func (c *Client) Exact(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	mapping, err := c.Mapping(ctx, gvk.GroupKind(), gvk.Version)
	if err != nil || gvk.Kind != strings.ToLower(gvk.Kind) {
		return mapping, err
	}
	served, err := meta.ToRESTMapperWithContext(c.mapper).KindForWithContext(ctx, mapping.Resource)
	if err == nil && served.Kind != gvk.Kind {
		return nil, fmt.Errorf("a kind is case-sensitive: write %s", served.Kind)
	}
	return mapping, nil
}

func (c *Client) resetMapper(ctx context.Context) {
	// ToRESTMapperWithContext would hide the Reset of a mapper that takes no context.
	if mapper, ok := c.mapper.(meta.ResettableRESTMapper); ok {
		meta.ToResettableRESTMapperWithContext(mapper).ResetWithContext(ctx)
	}
}

// WaitDiscovered refreshes the caller's mapper until it knows the kinds that the
// run has just defined. The run itself does not need that, so it gives up quietly.
func (c *Client) WaitDiscovered(ctx context.Context, defined []*meta.RESTMapping) {
	if _, resettable := c.mapper.(meta.ResettableRESTMapper); !resettable || len(defined) == 0 {
		return
	}
	mapper := meta.ToRESTMapperWithContext(c.mapper)
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, CRDLag, true, func(ctx context.Context) (bool, error) {
		c.resetMapper(ctx)
		return !slices.ContainsFunc(defined, func(m *meta.RESTMapping) bool {
			_, err := mapper.RESTMappingWithContext(ctx, m.GroupVersionKind.GroupKind(), m.GroupVersionKind.Version)
			return err != nil
		}), nil
	})
}

// WaitServed refreshes the mapper until it knows a kind, or the budget is spent.
func (c *Client) WaitServed(ctx context.Context, gvk schema.GroupVersionKind) {
	_ = c.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		c.resetMapper(ctx)
		_, err := meta.ToRESTMapperWithContext(c.mapper).RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
		if meta.IsNoMatchError(err) {
			return retry.Transient(err)
		}
		return err
	})
}

// Locate looks for a kind that the mapper does not show. It returns nil and no error only if the kind no longer exists.
func (c *Client) Locate(ctx context.Context, kind schema.GroupKind) (*meta.RESTMapping, error) {
	c.refreshMapper()
	// A built-in group does not show that every server has the kind: Kubernetes removes kinds, and a list kind can be recorded by mistake.
	if object.IsBuiltInGroup(kind.Group) && !strings.HasSuffix(kind.Kind, "List") &&
		(kind.Kind == "CustomResourceDefinition" || kind.Kind == "APIService" || len(scheme.Scheme.VersionsForGroupKind(kind)) > 0) {
		return nil, errors.New("discovery does not show this built-in kind")
	}
	var served []*meta.RESTMapping
	err := c.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		switch served, err = discovery.Mappings(ctx, c.Interface, kind); {
		case apierrors.IsServiceUnavailable(err): // an APIService may be down for long, and the run has other work
			return retry.Final(err)
		case errors.Is(err, absence.ErrDoubt): // discovery lags a definition that has just gone
			return retry.Transient(err)
		}
		return err
	})
	proven := err == nil
	switch {
	case err != nil && !errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("discovery does not show it: %w", err)
	case len(served) > 0:
		return served[0], nil
	}
	// A CRD that serves no version hides its objects from discovery. Only a caller who may list CRDs can see that.
	crd, err := c.Find(ctx, Query{Resource: crdResource}, func(crd *unstructured.Unstructured) bool { return DefinedKind(crd) == kind && IsEstablished(crd) })
	switch {
	case err != nil && (!proven || !apierrors.IsForbidden(err)):
		return nil, fmt.Errorf("discovery does not show it: %w", err)
	case crd == nil:
		return nil, nil
	case len(ServedBy(crd)) == 0:
		return nil, fmt.Errorf("CustomResourceDefinition %s serves no version", crd.GetName())
	}
	return ServedBy(crd)[0], nil
}

// CRDLag is how long discovery, and other replicas of the server, may lag an established CRD.
const CRDLag = 5 * time.Second

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// DefinedKind returns the kind that a CRD defines.
func DefinedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: StringAt(crd.Object, "spec", "group"), Kind: StringAt(crd.Object, "spec", "names", "kind")}
}

// ServedBy returns a mapping for each served version of a CRD, and none if its names are invalid.
func ServedBy(crd *unstructured.Unstructured) []*meta.RESTMapping {
	kind, plural := DefinedKind(crd), StringAt(crd.Object, "spec", "names", "plural")
	if len(validation.IsDNS1123Subdomain(plural+"."+kind.Group)) > 0 || len(validation.IsQualifiedName(kind.Kind)) > 0 {
		return nil
	}
	scope := meta.RESTScopeNamespace
	if StringAt(crd.Object, "spec", "scope") == "Cluster" {
		scope = meta.RESTScopeRoot
	}
	var mappings []*meta.RESTMapping
	for _, version := range MapsAt(crd.Object, "spec", "versions") {
		if version["served"] == true {
			gvk := kind.WithVersion(StringAt(version, "name"))
			mappings = append(mappings, &meta.RESTMapping{GroupVersionKind: gvk, Resource: gvk.GroupVersion().WithResource(plural), Scope: scope})
		}
	}
	return mappings
}

// Condition returns the condition of that type, or nil.
func Condition(obj *unstructured.Unstructured, conditionType string) map[string]any {
	for _, c := range MapsAt(obj.Object, "status", "conditions") {
		if c["type"] == conditionType {
			return c
		}
	}
	return nil
}

// IsEstablished reports whether the server serves a live CRD's kind.
func IsEstablished(crd *unstructured.Unstructured) bool {
	return Condition(crd, "Established")["status"] == "True" || !fakes.RunsControllers(crd)
}

// WaitEstablished waits until a CRD is established, and returns its latest state.
func (c *Client) WaitEstablished(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if IsEstablished(crd) {
		return crd, nil
	}
	err := c.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		live, err := c.Resource(crdResource).Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		crd = live
		if names := Condition(crd, "NamesAccepted"); names["status"] == "False" {
			return fmt.Errorf("its names were not accepted: %s", StringAt(names, "message"))
		}
		if !IsEstablished(crd) {
			cause := StringAt(Condition(crd, "Established"), "message")
			return retry.Transient(errors.New(strings.TrimSuffix("it is not established yet: "+object.Escape(cause), ": ")))
		}
		return nil
	})
	return crd, err
}

// StringAt returns the string at a path, or "" if there is none.
func StringAt(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

// MapsAt returns the maps in the list at a path, without copying them.
func MapsAt(fields map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := value.([]any)
	var all []map[string]any
	for _, element := range list {
		if fields, ok := element.(map[string]any); ok {
			all = append(all, fields)
		}
	}
	return all
}
