package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/retry"
)

// crdLag is how long discovery, and other replicas of the server, may lag an established CRD.
const crdLag = 5 * time.Second

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: text(crd.Object, "spec", "group"), Kind: text(crd.Object, "spec", "names", "kind")}
}

// servedBy gives a mapping for each served version of a CRD, and none if the server must refuse its names.
func servedBy(crd *unstructured.Unstructured) []*meta.RESTMapping {
	kind, plural := definedKind(crd), text(crd.Object, "spec", "names", "plural")
	if len(validation.IsDNS1123Subdomain(plural+"."+kind.Group)) > 0 || len(validation.IsQualifiedName(kind.Kind)) > 0 {
		return nil
	}
	scope := meta.RESTScopeNamespace
	if text(crd.Object, "spec", "scope") == "Cluster" {
		scope = meta.RESTScopeRoot
	}
	var mappings []*meta.RESTMapping
	for _, version := range mapsAt(crd, "spec", "versions") {
		if version["served"] == true {
			gvk := kind.WithVersion(text(version, "name"))
			mappings = append(mappings, &meta.RESTMapping{GroupVersionKind: gvk, Resource: gvk.GroupVersion().WithResource(plural), Scope: scope})
		}
	}
	return mappings
}

// mapsAt gives the maps in the list at a path, without copying them.
func mapsAt(obj *unstructured.Unstructured, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	list, _ := value.([]any)
	var all []map[string]any
	for _, element := range list {
		if fields, ok := element.(map[string]any); ok {
			all = append(all, fields)
		}
	}
	return all
}

func condition(obj *unstructured.Unstructured, kind string) map[string]any {
	for _, c := range mapsAt(obj, "status", "conditions") {
		if c["type"] == kind {
			return c
		}
	}
	return nil
}

// isEstablished takes a fake's CRD, which nothing would establish, as ready.
func isEstablished(crd *unstructured.Unstructured) bool {
	return condition(crd, "Established")["status"] == "True" || crd.GetUID() == ""
}

func (r *run) awaitEstablished(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if isEstablished(crd) {
		return crd, nil
	}
	err := r.budget.Do(ctx, func() error {
		live, err := r.client.Resource(crdResource()).Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		crd = live
		if names := condition(crd, "NamesAccepted"); names["status"] == "False" {
			return fmt.Errorf("its names were not accepted: %s", text(names, "message"))
		}
		if !isEstablished(crd) {
			return retry.Again(errors.New("it is not established yet"))
		}
		return nil
	})
	return crd, err
}

func (e Entry) wrote() bool {
	return e.Action == apply.Created || e.Action == apply.Updated || e.Action == apply.Recreated
}

// awaitDiscovery leaves the caller's mapper knowing the kinds just defined. The
// run itself does not depend on that, so it gives up quietly.
func (r *run) awaitDiscovery(ctx context.Context, members []*member) {
	var pending []*meta.RESTMapping
	for _, m := range members {
		if m.is(crdKind) && m.wrote() {
			pending = append(pending, servedBy(m.desired)...)
		}
	}
	if len(pending) == 0 || r.dryRun {
		return
	}
	mapper := meta.ToRESTMapperWithContext(r.mapper)
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, crdLag, true, func(ctx context.Context) (bool, error) {
		return !r.resetMapper(ctx) || !slices.ContainsFunc(pending, func(m *meta.RESTMapping) bool {
			_, err := mapper.RESTMappingWithContext(ctx, m.GroupVersionKind.GroupKind(), m.GroupVersionKind.Version)
			return err != nil
		}), nil
	})
}
