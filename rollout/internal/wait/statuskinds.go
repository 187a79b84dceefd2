package wait

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// StatusKinds finds out, once for each kind in a wait, whether its custom resources should get a status.
type StatusKinds struct {
	Required bool                 // the option RequireStatus
	Client   kubernetes.Interface // reads discovery, and may be nil
	Dynamic  dynamic.Interface    // reads CRDs, and may be nil
	Set      *Set                 // nil in a wait for one object
	known    sync.Map             // from schema.GroupVersionKind to bool
}

// Expect reports whether the kind's CRD prints a column from the status. A CRD that may not be read does not.
// With Required it also reports true unless discovery lists the kind without a status subresource.
func (k *StatusKinds) Expect(ctx context.Context, gvk schema.GroupVersionKind) (expected bool, err error) {
	if expected, ok := k.known.Load(gvk); ok {
		return expected == true, nil
	}
	var plural string
	switch {
	case k.Set != nil && !k.Required && k.Set.mappings[gvk.GroupKind()] != nil:
		plural = k.Set.mappings[gvk.GroupKind()].Resource.Resource
	case gvk.Version == "" || object.IsNil(k.Client) || !k.Required && k.Dynamic == nil:
		return k.Required, nil
	default:
		if plural, expected, err = k.discover(ctx, gvk); err != nil {
			return false, err
		}
	}
	if expected = expected && k.Required; !expected && k.Dynamic != nil {
		if live, err := crds(k.Dynamic).Get(ctx, plural+"."+gvk.Group, metav1.GetOptions{}); err == nil {
			crd, _ := workload.Convert[apiextensionsv1.CustomResourceDefinition](live) // the server has validated it
			expected = printsStatus(crd, gvk.Version)
		} else if !retry.IsLasting(err) {
			return false, err
		}
	}
	k.known.Store(gvk, expected)
	return expected, nil
}

func printsStatus(crd *apiextensionsv1.CustomResourceDefinition, version string) bool {
	return slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == version && slices.ContainsFunc(v.AdditionalPrinterColumns, func(c apiextensionsv1.CustomResourceColumnDefinition) bool {
			return c.JSONPath == ".status" || strings.HasPrefix(c.JSONPath, ".status.") || strings.HasPrefix(c.JSONPath, ".status[")
		})
	})
}

func (k *StatusKinds) discover(ctx context.Context, gvk schema.GroupVersionKind) (plural string, hasSubresource bool, _ error) {
	list, err := k.Client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, gvk.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		list, err = &metav1.APIResourceList{}, nil // discovery lags behind a new CRD
	}
	if err != nil {
		return "", false, err
	}
	for _, r := range list.APIResources {
		if r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") {
			return r.Name, slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }), nil
		}
	}
	return "", false, fmt.Errorf("discovery does not list the kind %s yet", text.Line(gvk.Kind))
}
