package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// CRDLag is how long discovery, and other replicas of the server, may lag an established CRD.
const CRDLag = 5 * time.Second

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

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

func condition(obj *unstructured.Unstructured, conditionType string) map[string]any {
	for _, c := range MapsAt(obj.Object, "status", "conditions") {
		if c["type"] == conditionType {
			return c
		}
	}
	return nil
}

// IsEstablished reports whether the server serves a live CRD's kind.
func IsEstablished(crd *unstructured.Unstructured) bool {
	return condition(crd, "Established")["status"] == "True" || !fakes.RunsControllers(crd)
}

// WaitEstablished waits until a CRD is established, and returns its latest state.
func (c *Client) WaitEstablished(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if IsEstablished(crd) {
		return crd, nil
	}
	err := c.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		live, err := c.Resource(crdResource()).Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		crd = live
		if names := condition(crd, "NamesAccepted"); names["status"] == "False" {
			return fmt.Errorf("its names were not accepted: %s", StringAt(names, "message"))
		}
		if !IsEstablished(crd) {
			cause := StringAt(condition(crd, "Established"), "message")
			return retry.Transient(errors.New(strings.TrimSuffix("it is not established yet: "+object.Escape(cause), ": ")))
		}
		return nil
	})
	return crd, err
}

// definition is what a run keeps of an established CRD.
type definition struct {
	name   string
	served []*meta.RESTMapping
}

func (c *Client) listDefinitions(ctx context.Context) (map[schema.GroupKind]definition, error) {
	definitions := map[schema.GroupKind]definition{}
	return definitions, c.Each(ctx, Query{Resource: crdResource()}, func(crd *unstructured.Unstructured) {
		if IsEstablished(crd) {
			definitions[DefinedKind(crd)] = definition{crd.GetName(), ServedBy(crd)}
		}
	})
}
