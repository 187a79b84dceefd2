package informer

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"

	"github.com/oarlock-go/oarlock/internal/object"
)

// NewMetadataInformer returns an informer, not yet running, that caches only the metadata of any
// resource. The server sends nothing else, so it is the cheapest way to follow names, labels and owners.
func NewMetadataInformer(c metadata.Interface, resource schema.GroupVersionResource, opts WatchOptions) (*Informer[*metav1.PartialObjectMetadata], error) {
	return newUntyped(c, resource, &metav1.PartialObjectMetadata{}, opts,
		namespaced(func(namespace string) metadata.ResourceInterface { return c.Resource(resource).Namespace(namespace) }))
}

// NewDynamicInformer returns an informer, not yet running, for any resource. A custom resource need not
// exist yet: [WaitForSync] reports NotFound until it does, and the informer keeps trying.
func NewDynamicInformer(c dynamic.Interface, resource schema.GroupVersionResource, opts WatchOptions) (*Informer[*unstructured.Unstructured], error) {
	return newUntyped(c, resource, &unstructured.Unstructured{}, opts,
		namespaced(func(namespace string) dynamic.ResourceInterface { return c.Resource(resource).Namespace(namespace) }))
}

func newUntyped[T Object](client any, resource schema.GroupVersionResource, example T, opts WatchOptions, open opener) (*Informer[T], error) {
	if object.IsNil(client) {
		return nil, fmt.Errorf("watch %s: the client is nil", resource.GroupResource())
	}
	if err := checkResource(resource); err != nil {
		return nil, fmt.Errorf("watch %q: %w", resource.GroupResource(), err)
	}
	return newInformer[T](target{client: client, open: open, example: example, kind: kindOf(resource), resource: resource.GroupResource(), version: resource.Version}, opts)
}

// checkResource refuses names that no resource can have. Some of them would change the request's path.
func checkResource(r schema.GroupVersionResource) error {
	switch {
	case len(validation.IsDNS1123Label(r.Resource)) > 0:
		return errors.New(`the resource must be a plural in lower case, such as "deployments"`)
	case len(validation.IsDNS1123Label(r.Version)) > 0:
		return fmt.Errorf(`the version must be one such as "v1", not %q`, r.Version)
	case r.Group != "" && len(validation.IsDNS1123Subdomain(r.Group)) > 0:
		return fmt.Errorf(`the group must be empty or one such as "apps", not %q`, r.Group)
	}
	return nil
}

// kindOf returns the kind of a built-in resource, and the name of any other.
func kindOf(resource schema.GroupVersionResource) string {
	for kind := range scheme.Scheme.KnownTypes(resource.GroupVersion()) {
		if plural, _ := meta.UnsafeGuessKindToResource(resource.GroupVersion().WithKind(kind)); plural == resource {
			return kind
		}
	}
	return resource.GroupResource().String()
}
