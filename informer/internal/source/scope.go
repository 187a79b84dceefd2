package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/selector"
)

// A Scope is the part of a resource that an informer watches. The zero value is all of it.
type Scope struct {
	Namespace      string
	labels, fields string
}

// NewScope returns the Scope of the objects that are in the namespace, are on the node, and match the selector.
// An empty namespace or node means all.
func NewScope(resource schema.GroupResource, namespace, node string, match selector.Selector) (Scope, error) {
	if problems := validation.IsDNS1123Label(namespace); namespace != "" && len(problems) > 0 {
		return Scope{}, fmt.Errorf("invalid namespace %q: %s", namespace, problems[0])
	}
	switch {
	case namespace == "":
	case resource.String() == "namespaces":
		namespace, match = "", match.And(selector.ForName(namespace))
	case IsClusterScoped(resource):
		return Scope{}, ErrClusterScoped
	}

	switch name := resource.String(); {
	case node == "":
	case name == "pods", name == "resourceslices.resource.k8s.io":
		match = match.And(selector.ForNode(node))
	case name == "nodes", name == "csinodes.storage.k8s.io":
		match = match.And(selector.ForName(node))
	default:
		return Scope{}, fmt.Errorf("%w: only Pod, ResourceSlice, Node and CSINode have a node: "+
			"use Name, Labels or Fields instead of Node", errors.ErrUnsupported)
	}

	var list metav1.ListOptions
	err := match.ApplyTo(&list)
	return Scope{Namespace: namespace, labels: list.LabelSelector, fields: list.FieldSelector}, err
}

// ErrClusterScoped is the error for a namespace that the kind cannot have.
var ErrClusterScoped = errors.New("the kind is cluster-scoped: use Name, Labels or Fields instead of Namespace")

// IsClusterScoped knows the kinds of informer.NewInformer, and is false for all others.
func IsClusterScoped(resource schema.GroupResource) bool {
	switch resource.String() {
	case "namespaces", "nodes", "persistentvolumes", "storageclasses.storage.k8s.io", "csinodes.storage.k8s.io",
		"resourceslices.resource.k8s.io", "clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io":
		return true
	}
	return false
}

// In returns the objects that are in scope. If they are for a packer and the client allows it, they are not decoded.
func (r Resource) In(s Scope, packer *packed.Packer) listwatch.Source {
	name := r.GroupResource().String() // an error must tell the informer from others of its kind
	if s.Namespace != "" {
		name += " in namespace " + s.Namespace
	}
	if selectors := strings.Trim(s.labels+","+s.fields, ","); selectors != "" {
		name += fmt.Sprintf(" matching %q", selectors)
	}
	all := r.Open(s.Namespace)
	source := listwatch.Source{Name: name, Kind: r.Kind, Resource: r.GroupResource(), Example: r.Example, Client: r.Client, Packer: packer}
	if c, builtIn := r.Client.(kubernetes.Interface); builtIn && packer != nil && !object.IsNil(c.CoreV1().RESTClient()) { // a fake has none
		raw := packed.Source{Packer: packer, Client: c.CoreV1().RESTClient(), Kind: r.GroupVersion().WithKind(r.Kind), Resource: r.Resource, Namespace: s.Namespace}
		all.ListWithContextFunc, all.WatchFuncWithContext, source.Undecoded = raw.List, raw.Watch, true
	}
	source.List = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		opts.LabelSelector, opts.FieldSelector = s.labels, s.fields
		return all.ListWithContext(ctx, opts)
	}
	source.Watch = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.LabelSelector, opts.FieldSelector = s.labels, s.fields
		return all.WatchWithContext(ctx, opts)
	}
	if !object.IsBuiltInGroup(r.Group) {
		// While a conversion webhook is down, the server cannot fill its watch cache, and puts off every request
		// that needs it. Only a paged list without selectors goes to etcd, and fails with the webhook's name.
		source.Diagnose = func(ctx context.Context) error {
			_, err := all.ListWithContext(ctx, metav1.ListOptions{Limit: 100})
			return err
		}
	}
	return source
}
