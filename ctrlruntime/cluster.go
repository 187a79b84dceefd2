package ctrlruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oarlock-go/oarlock/apply"
)

// FromManager returns a Cluster that writes through the manager's client, reads
// the server through its API reader, and reads its cache for everything else. It
// may be called before the manager starts. For a nil manager it returns nil.
//
// The cache starts an informer for each kind that is read, also for one in the client's DisableFor and
// despite ReaderFailOnMissingInformer. To keep that small, select children.OwnerLabel in the cache's ByObject.
func FromManager(m manager.Manager) apply.Cluster {
	if isNil(m) {
		return nil
	}
	return &cachedCluster{cluster: cluster{client: m.GetClient(), reader: m.GetAPIReader()}, cache: m.GetCache(), manager: m}
}

// FromClient returns a Cluster without caches, in which every read goes to c. It is
// for the fake client, and for tools. A manager's client reads from a cache that may
// lag, so use [FromManager] for that. For a nil client it returns nil.
func FromClient(c client.Client) apply.Cluster {
	if isNil(c) {
		return nil
	}
	return &cluster{client: c, reader: c}
}

// cluster is a Cluster without caches.
type cluster struct {
	client client.Client
	reader client.Reader // reads the server
}

const pageSize = 500

var errNoCache = fmt.Errorf("there is no cache: %w", errors.ErrUnsupported)

func (c *cluster) Scheme() *runtime.Scheme { return c.client.Scheme() }

func (c *cluster) IsNamespaced(_ context.Context, kind schema.GroupVersionKind) (bool, error) {
	mapper := c.client.RESTMapper()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err == nil {
		return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
	}
	// The fake client serves every kind, and by default has a static mapper that knows none.
	if static, ok := mapper.(*meta.DefaultRESTMapper); ok && reflect.DeepEqual(static, meta.NewDefaultRESTMapper([]schema.GroupVersion{})) {
		return false, fmt.Errorf("the client's mapper is empty: %w", errors.ErrUnsupported)
	}
	return false, err
}

// ServedVersions has only the mapper, which asks the server again when it misses a kind. The first miss makes it read
// the list of groups. The second makes it read the version, which fails while the server starts or an APIService is down.
func (c *cluster) ServedVersions(_ context.Context, kind schema.GroupVersionKind) (versions []string, _ error) {
	mapper, unknown := c.client.RESTMapper(), schema.GroupKind{Group: kind.Group, Kind: "-"}
	_, groupErr := mapper.RESTMappings(unknown)
	_, versionErr := mapper.RESTMappings(unknown, kind.Version)
	mappings, kindErr := mapper.RESTMappings(kind.GroupKind())
	for _, err := range []error{groupErr, versionErr, kindErr} {
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	for _, mapping := range mappings {
		versions = append(versions, mapping.GroupVersionKind.Version)
	}
	return versions, nil
}

func (c *cachedCluster) ServedVersions(ctx context.Context, kind schema.GroupVersionKind) ([]string, error) {
	server, err := dynamic.NewForConfigAndClient(c.manager.GetConfig(), c.manager.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	direct, err := apply.NewCluster(server, c.client.RESTMapper(), apply.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	return direct.ServedVersions(ctx, kind)
}

func (c *cluster) Client(example apply.Object, namespace string) apply.Client[apply.Object] {
	return objectClient{c, example, namespace}
}

func (c *cluster) List(ctx context.Context, example apply.Object, namespace string, selector labels.Selector) ([]apply.Object, error) {
	if selector == nil {
		selector = labels.Everything()
	}
	if _, selectable := selector.Requirements(); !selectable {
		return nil, nil // it would print as "", which selects everything
	}
	return c.list(ctx, c.reader, example, client.ListOptions{Namespace: namespace, LabelSelector: selector, Limit: pageSize})
}

func (*cluster) GetCached(context.Context, apply.Object, types.NamespacedName) (apply.Object, error) {
	return nil, errNoCache
}

func (*cluster) ListCached(context.Context, apply.Object, apply.Index, string) ([]apply.Object, error) {
	return nil, errNoCache
}

// list reads every page, if opts has a Limit.
func (c *cluster) list(ctx context.Context, reader client.Reader, example apply.Object, opts client.ListOptions) (objects []apply.Object, _ error) {
	for {
		list, err := c.newList(example)
		if err != nil {
			return nil, err
		}
		if err := reader.List(ctx, list, &opts); err != nil {
			return nil, err
		}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			obj, ok := item.(apply.Object)
			if !ok {
				return fmt.Errorf("a %T holds a %T, which is no object", list, item)
			}
			objects = append(objects, obj)
			return nil
		})
		// A list from a cache always has a token, which only says that it cannot continue.
		complete := list.GetContinue() == "" || list.GetContinue() == "continue-not-supported" && (opts.Limit == 0 || len(objects) < pageSize)
		if err != nil || complete {
			return objects, err
		}
		opts.Continue = list.GetContinue()
	}
}

// newList returns an empty list for objects of example's kind and Go type.
func (c *cluster) newList(example apply.Object) (client.ObjectList, error) {
	kind, err := apiutil.GVKForObject(example, c.Scheme())
	if err != nil {
		return nil, err
	}
	kind.Kind += "List"
	var list client.ObjectList
	switch example.(type) {
	case runtime.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		list = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := c.Scheme().New(kind)
		if list, _ = typed.(client.ObjectList); list == nil {
			return nil, cmp.Or(err, fmt.Errorf("%T is no list", typed))
		}
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list, nil
}

// newObject returns an empty object of example's kind and Go type.
func newObject(example apply.Object) apply.Object {
	obj := reflect.New(reflect.TypeOf(example).Elem()).Interface().(apply.Object)
	obj.GetObjectKind().SetGroupVersionKind(example.GetObjectKind().GroupVersionKind())
	return obj
}

// isNil reports whether v is nil, or an interface that holds a nil pointer.
func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}

// objectClient gives controller-runtime's client the shape of a generated one.
type objectClient struct {
	cluster   *cluster
	example   apply.Object
	namespace string
}

func (o objectClient) named(name string) apply.Object {
	obj := newObject(o.example)
	obj.SetNamespace(o.namespace)
	obj.SetName(name)
	return obj
}

func (o objectClient) Get(ctx context.Context, name string, opts metav1.GetOptions) (apply.Object, error) {
	obj := newObject(o.example)
	return answer(obj, o.cluster.reader.Get(ctx, client.ObjectKey{Namespace: o.namespace, Name: name}, obj, &client.GetOptions{Raw: &opts}))
}

func (o objectClient) Create(ctx context.Context, obj apply.Object, opts metav1.CreateOptions) (apply.Object, error) {
	obj = obj.DeepCopyObject().(apply.Object)
	if obj.GetNamespace() == "" {
		obj.SetNamespace(o.namespace)
	}
	return answer(obj, o.cluster.client.Create(ctx, obj, &client.CreateOptions{
		DryRun: opts.DryRun, FieldManager: opts.FieldManager, FieldValidation: opts.FieldValidation,
		DisableReadYourWritesConsistency: unseen(obj.GetName(), opts.DryRun),
	}))
}

func (o objectClient) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (apply.Object, error) {
	obj, patch := o.named(name), client.RawPatch(pt, data)
	options := client.PatchOptions{DryRun: opts.DryRun, Force: opts.Force, FieldManager: opts.FieldManager, FieldValidation: opts.FieldValidation}
	options.DisableReadYourWritesConsistency = unseen(name, opts.DryRun) || isDependent(o.example, pt, opts.FieldManager)
	if len(subresources) == 0 {
		return answer(obj, o.cluster.client.Patch(ctx, obj, patch, &options))
	}
	var writer client.SubResourceWriter
	if subresource := strings.Join(subresources, "/"); subresource == "status" {
		writer = o.cluster.client.Status() // which a wrapper of the client may have overridden
	} else {
		writer = o.cluster.client.SubResource(subresource)
	}
	return answer(obj, writer.Patch(ctx, obj, patch, &client.SubResourcePatchOptions{PatchOptions: options}))
}

func (o objectClient) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return o.cluster.client.Delete(ctx, o.named(name), &client.DeleteOptions{
		GracePeriodSeconds: opts.GracePeriodSeconds, Preconditions: opts.Preconditions, PropagationPolicy: opts.PropagationPolicy, DryRun: opts.DryRun,
		DisableReadYourWritesConsistency: unseen(name, opts.DryRun),
	})
}

func answer(obj apply.Object, err error) (apply.Object, error) {
	if err != nil {
		return nil, err
	}
	return obj, nil
}

// unseen is true for the writes that read-your-writes must not wait for, since no cache
// need show them: a dry run, and the short-lived objects of apply.Options.Recreate.
func unseen(name string, dryRun []string) bool {
	return len(dryRun) > 0 || strings.HasPrefix(name, "oarlock-ip-check-") || strings.HasPrefix(name, "oarlock-backup-")
}

// isDependent is true for the patches of a StatefulSet's pods and claims while it is replaced. To wait for those,
// read-your-writes would start informers for every pod and claim, which the operator may not be allowed to watch.
func isDependent(example apply.Object, pt types.PatchType, manager string) bool {
	u, ok := example.(*unstructured.Unstructured)
	return ok && u.GetAPIVersion() == "v1" && (u.GetKind() == "Pod" || u.GetKind() == "PersistentVolumeClaim") &&
		(pt == types.MergePatchType || manager == "oarlock-recreate-v1")
}
