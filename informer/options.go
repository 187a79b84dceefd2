package informer

import (
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/selector"
)

// WatchOptions configures an informer. The zero value watches every object of the kind.
//
// An object must be in all the scopes that are set. The server does the selecting, so nothing else is
// ever sent or cached. A scope that the kind cannot have is an error.
type WatchOptions struct {
	// Namespace limits the informer to one namespace. For the Namespace kind, it is the name.
	Namespace string
	// Node is the spec.nodeName of a Pod or ResourceSlice, or the name of a Node or CSINode.
	// Empty means all nodes, so check a value that comes from the environment.
	Node string
	// Name limits the informer to the objects of one name.
	Name string
	// Labels and Fields select objects. Nil selects all.
	Labels labels.Selector
	Fields fields.Selector

	// ResyncPeriod is how often handlers get every cached object again. Zero means never.
	ResyncPeriod time.Duration
	// Indexers are the cache's first indexes. There are none by default.
	Indexers cache.Indexers
	// Transform runs once on each object that the server sends, and may change it in place; see [Compact].
	// It must return an object of the same type, namespace and name. If it fails, the object is cached as
	// the transform left it, and [Informer.Err] and [WaitForSync] report the failure.
	Transform cache.TransformFunc

	// Packed keeps objects encoded, as their differences from similar ones, which takes a small fraction of the
	// memory. Each read decodes a copy that is the caller's own, at the cost of a few DeepCopy calls.
	// So does each call of a handler. [NameHandler] and [Informer.Matching] are ways to decode less.
	//
	// managedFields are dropped after any Transform has run. If the Transform is the result of [Compact], it is
	// not run, but its KeepManagers are kept.
	Packed bool
	// KeepManagers is [CompactOptions.KeepManagers] for a packed cache. Without Packed it is an error.
	KeepManagers []string

	// Optional makes a resource that is not served, such as one whose CRD is not installed, count as synced
	// and empty until it is; see [Informer.Served]. Every other error, Forbidden included, stays an error.
	Optional bool

	// InformerName turns on client-go's metrics for the informer's queue and store. Informers of different
	// resources may share a name. Each namespace of a [MultiNamespace] reports as "name/resource/namespace".
	InformerName *cache.InformerName
	// InformerMetricsProvider receives those metrics. Nil means client-go's global provider.
	InformerMetricsProvider cache.InformerMetricsProvider

	// MaxRetryDelay is the longest pause between two attempts at a failing request. If it is set, the pause
	// doubles up to it after any error. Zero means up to 30 seconds, but at most 3 while the server is
	// unreachable or may be restarting. A longer Retry-After from the server is always honoured.
	MaxRetryDelay time.Duration

	inMultiNamespace bool
}

// A scope is the part of each request that comes from WatchOptions.
type scope struct{ namespace, labels, fields string }

func (o WatchOptions) scope(resource schema.GroupResource) (scope, error) {
	if err := o.validate(); err != nil {
		return scope{}, err
	}
	namespace, all := o.Namespace, selector.Selector{Labels: o.Labels, Fields: o.Fields}
	if o.Name != "" {
		all = all.And(selector.ForName(o.Name))
	}

	if namespace != "" {
		switch resource.String() {
		case "namespaces":
			namespace, all = "", all.And(selector.ForName(namespace))
		case "nodes", "persistentvolumes", "storageclasses.storage.k8s.io", "csinodes.storage.k8s.io", "resourceslices.resource.k8s.io",
			"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io":
			return scope{}, errors.New("the kind is cluster-scoped: use Name, Labels or Fields instead of Namespace")
		}
	}

	if o.Node != "" {
		switch resource.String() {
		case "pods", "resourceslices.resource.k8s.io":
			all = all.And(selector.ForNode(o.Node))
		case "nodes", "csinodes.storage.k8s.io":
			all = all.And(selector.ForName(o.Node))
		default:
			return scope{}, fmt.Errorf("%w: only Pod, ResourceSlice, Node and CSINode have a node: "+
				"use Name, Labels or Fields instead of Node", errors.ErrUnsupported)
		}
	}

	var list metav1.ListOptions
	if err := all.ApplyTo(&list); err != nil {
		return scope{}, err
	}
	return scope{namespace: namespace, labels: list.LabelSelector, fields: list.FieldSelector}, nil
}

func (o WatchOptions) validate() error {
	if problems := validation.IsDNS1123Label(o.Namespace); o.Namespace != "" && len(problems) > 0 {
		return fmt.Errorf("invalid namespace %q: %s", o.Namespace, problems[0])
	}
	// A name that no node can have, such as one read with its newline, would sync an empty cache.
	if problems := validation.IsDNS1123Subdomain(o.Node); o.Node != "" && len(problems) > 0 {
		return fmt.Errorf("invalid node name %q: %s", o.Node, problems[0])
	}
	if o.InformerMetricsProvider != nil && o.InformerName == nil {
		return errors.New("the option InformerMetricsProvider needs an InformerName")
	}
	if o.ResyncPeriod < 0 {
		return fmt.Errorf("the resync period %s is negative", o.ResyncPeriod)
	}
	if len(o.KeepManagers) > 0 && !o.Packed {
		return errors.New("KeepManagers needs Packed: a plain cache keeps all managedFields, and Compact has its own option")
	}
	for name, index := range o.Indexers {
		if index == nil {
			return fmt.Errorf("the indexer %q is nil", name)
		}
	}
	return retry.CheckMaxDelay(o.MaxRetryDelay)
}

func (s scope) withSelectors(opts metav1.ListOptions) metav1.ListOptions {
	opts.LabelSelector, opts.FieldSelector = s.labels, s.fields
	return opts
}

// describe names an informer, so that an error tells it from others of its kind.
func (s scope) describe(resource schema.GroupResource) string {
	name := resource.String()
	if s.namespace != "" {
		name += " in namespace " + s.namespace
	}
	if selectors := strings.Trim(s.labels+","+s.fields, ","); selectors != "" {
		name += fmt.Sprintf(" matching %q", selectors)
	}
	return name
}
