package wait

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// StatusKinds finds out, once for each kind in a wait, whether its custom resources should get a status.
type StatusKinds struct {
	Required bool                 // the option RequireStatus
	Client   kubernetes.Interface // may be nil
	Set      *Set                 // nil in a wait for one object
	known    sync.Map             // from schema.GroupVersionKind to bool
}

// Expect reports whether the kind's CRD prints a column from the status. A CRD that may not be read does not.
// With Required it also reports true unless discovery lists the kind without a status subresource.
func (k *StatusKinds) Expect(ctx context.Context, gvk schema.GroupVersionKind) (expected bool, err error) {
	if expected, ok := k.known.Load(gvk); ok {
		return expected == true, nil
	}
	if k.Required {
		if gvk.Version == "" || object.IsNil(k.Client) {
			return true, nil
		}
		if _, expected, err = k.discover(ctx, gvk); err != nil {
			return false, err
		}
	}
	if !expected {
		crd, err := k.readCRD(ctx, gvk)
		if err != nil && !retry.IsLasting(err) {
			return false, err
		}
		expected = crd != nil && printsStatus(crd, gvk.Version)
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

// readCRD returns nil if no client can ask for it.
func (k *StatusKinds) readCRD(ctx context.Context, gvk schema.GroupVersionKind) (crd *apiextensionsv1.CustomResourceDefinition, _ error) {
	if k.Set != nil && k.Set.mappings[gvk.GroupKind()] != nil {
		live, err := k.Set.crds().Get(ctx, k.Set.mappings[gvk.GroupKind()].Resource.GroupResource().String(), metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return workload.Convert[apiextensionsv1.CustomResourceDefinition](live)
	}
	if gvk.Version == "" || object.IsNil(k.Client) || object.IsNil(k.Client.Discovery().RESTClient()) {
		return nil, nil
	}
	plural, _, err := k.discover(ctx, gvk)
	if err != nil {
		return nil, err
	}
	data, err := k.Client.Discovery().RESTClient().Get().SetHeader("Accept", "application/json").
		AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", plural+"."+gvk.Group).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &crd)
	}
	return crd, err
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
