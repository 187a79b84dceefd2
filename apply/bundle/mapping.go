package bundle

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// mapKind asks the mapper, which may be out of date: a run refreshes it once.
func (r *run) mapKind(ctx context.Context, kind schema.GroupKind, versions ...string) (mapping *meta.RESTMapping, err error) {
	mapper := meta.ToRESTMapperWithContext(r.mapper)
	err = r.budget.Do(ctx, func() (err error) {
		if mapping, err = mapper.RESTMappingWithContext(ctx, kind, versions...); meta.IsNoMatchError(err) {
			r.refreshMapper()
			mapping, err = mapper.RESTMappingWithContext(ctx, kind, versions...)
		}
		return err
	})
	return mapping, err
}

// checkSpelling refuses a kind in lower case. Mappers accept one, but the server
// does not, and it would escape the rules for its kind.
func (r *run) checkSpelling(ctx context.Context, mapping *meta.RESTMapping) error {
	given := mapping.GroupVersionKind.Kind
	if given != strings.ToLower(given) {
		return nil
	}
	served, err := meta.ToRESTMapperWithContext(r.mapper).KindForWithContext(ctx, mapping.Resource)
	if err == nil && served.Kind != given {
		return fmt.Errorf("a kind is case-sensitive: write %s", served.Kind)
	}
	return nil
}

// resetMapper reports whether the mapper can be reset.
func (r *run) resetMapper(ctx context.Context) bool {
	mapper, ok := r.mapper.(meta.ResettableRESTMapper)
	if ok {
		meta.ToResettableRESTMapperWithContext(mapper).ResetWithContext(ctx)
	}
	return ok
}

// locate looks for a recorded kind that discovery does not show. Discovery fails
// silently and in part, so it asks the objects that define kinds instead. It
// returns neither a mapping nor an error only if the kind is gone.
func (r *run) locate(ctx context.Context, kind schema.GroupKind) (*meta.RESTMapping, error) {
	if isBuiltIn(kind) {
		return nil, errors.New("discovery does not show this built-in kind")
	}
	crds, err := r.liveCRDs()
	if err != nil {
		return nil, fmt.Errorf("discovery does not show it: %w", err)
	}
	for i := range crds {
		crd := &crds[i]
		if definedKind(crd) != kind || !isEstablished(crd) {
			continue
		}
		if served := servedBy(crd); len(served) > 0 {
			return served[0], nil
		}
		return nil, fmt.Errorf("CustomResourceDefinition %s serves no version", crd.GetName())
	}
	services, err := r.list(ctx, schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, "", "")
	if err != nil {
		return nil, fmt.Errorf("discovery does not show it: %w", err)
	}
	for _, service := range services {
		if text(service.Object, "spec", "group") == kind.Group && text(service.Object, "spec", "service", "name") != "" {
			return nil, fmt.Errorf("discovery does not show it, and APIService %s may be down", service.GetName())
		}
	}
	return nil, nil
}

func isBuiltIn(kind schema.GroupKind) bool {
	if kind.String() == crdKind || kind.Group == "apiregistration.k8s.io" {
		return true
	}
	// Programs add their own types to client-go's global scheme.
	builtIn := runtime.NewScheme()
	if err := scheme.AddToScheme(builtIn); err != nil {
		return true
	}
	for gvk := range builtIn.AllKnownTypes() {
		if gvk.GroupKind() == kind {
			obj, err := builtIn.New(gvk)
			return err != nil || !meta.IsListType(obj)
		}
	}
	return false
}

// text gives the string at a path, or "" if there is none.
func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}
