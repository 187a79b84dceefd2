// Package plan holds what applying and pruning have in common: the state of a
// run, the members that the caller wants, and the order of their waves and stages.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Run is the state of one call of Apply or Delete.
type Run struct {
	Client    *cluster.Client
	Inventory *inventory.Store
	Lister    *inventory.Lister
	DryRun    bool
	// Progress is given each step as it is reported.
	Progress func(*Step)
	Reported []*Step
	// Waited means that what the run has listed may be minutes old.
	Waited bool

	resolved map[Key]bool
}

// Report adds a step that has its outcome. It must be called on the caller's goroutine.
func (r *Run) Report(step *Step) {
	r.Reported = append(r.Reported, step)
	r.Progress(step)
}

// Failures joins the reported errors into one short text, which starts with the objects that were lost.
// Once ctx has ended every remaining object fails with its error, so only the first of those is included.
func (r *Run) Failures(ctx context.Context) error {
	var lost, others []error
	var ended error
	for _, step := range r.Reported {
		switch err := step.Err; {
		case err == nil:
		case IsLost(err):
			lost = append(lost, err)
		case errors.Is(err, ctx.Err()):
			ended = cmp.Or(ended, err)
		default:
			others = append(others, err)
		}
	}
	return errors.Join(errlist.Join(lost), errlist.Join(others), ended)
}

// InventoryStep names the set's inventory.
func (r *Run) InventoryStep() *Step {
	resource, name := inventory.Resource, r.Inventory.Name
	return &Step{GVK: resource.GroupVersion().WithKind("ConfigMap"), Resource: resource, Namespace: name.Namespace, Name: name.Name}
}

// HoldsInventory reports whether s is the Namespace of the set's inventory.
func (r *Run) HoldsInventory(s *Step) bool {
	return s.Is(NamespaceKind) && s.Name == r.Inventory.Name.Namespace
}

// Result is what applying an object returned. A removal sets only its Action.
type Result = apply.Result[*unstructured.Unstructured]

// Step is an object that a run is to apply or remove and, once it has tried, the outcome.
type Step struct {
	GVK             schema.GroupVersionKind
	Resource        schema.GroupVersionResource
	Namespace, Name string
	Wave            order.Wave
	Stage           Stage
	// Listed is the live object that the step was made of. It is nil in a Member.
	Listed *unstructured.Unstructured

	Result
	Reason  apply.Reason
	Message string
	Err     error
}

// StepOf returns the step for an object that a list has found.
func StepOf(obj *unstructured.Unstructured, resource schema.GroupVersionResource) Step {
	gvk := obj.GroupVersionKind()
	return Step{GVK: gvk, Resource: resource, Namespace: obj.GetNamespace(), Name: obj.GetName(), Stage: stageOf(gvk.GroupKind()), Listed: obj}
}

// Key identifies an object, whatever its version.
type Key struct {
	resource        schema.GroupResource
	namespace, name string
}

// Key returns the identity of the step's object.
func (s *Step) Key() Key { return Key{s.Resource.GroupResource(), s.Namespace, s.Name} }

// Describe names the object in a message.
func (s *Step) Describe() string { return object.Describe(s.GVK.Kind, s.Namespace, s.Name) }

// Kind returns the object's group and kind.
func (s *Step) Kind() schema.GroupKind { return s.GVK.GroupKind() }

// Is reports whether the object is of a kind such as NamespaceKind.
func (s *Step) Is(kind string) bool { return s.Kind().String() == kind }

// GoesWith reports whether two objects are written concurrently.
func (s *Step) GoesWith(other *Step) bool { return s.Wave == other.Wave && s.Stage == other.Stage }

// HasOutcome reports whether the run is finished with the object.
func (s *Step) HasOutcome() bool { return s.Action != "" || s.Err != nil }

// Wrote reports whether applying changed the object.
func (s *Step) Wrote() bool {
	return s.Action == apply.Created || s.Action == apply.Updated || s.Action == apply.Recreated
}

// Remains reports whether the object may still exist after a prune.
func (s *Step) Remains() bool { return s.Action != apply.Deleted }

// Skip records that the object was left alone on purpose.
func (s *Step) Skip(reason apply.Reason, message string) {
	s.Action, s.Reason, s.Message = apply.Skipped, reason, message
}

// Fail records an error.
func (s *Step) Fail(verb string, err error) {
	s.Result, s.Reason, s.Message, s.Err = Result{}, "", "", s.Named(verb, err)
}

// Named makes an error name the object once.
func (s *Step) Named(verb string, err error) error {
	if strings.HasPrefix(err.Error(), verb+" "+s.Describe()+":") {
		return err
	}
	return fmt.Errorf("%s %s: %w", verb, s.Describe(), err)
}

// IsLost reports whether a recreation deleted the object and could not create it again.
func IsLost(err error) bool {
	_, lost := errors.AsType[*apply.LostError](err)
	return lost
}

var argoKeeps = regexp.MustCompile(`\b(Prune|Delete)=(false|confirm)\b`)

// IsKept reports whether obj is marked to be kept, in our way, Helm's or Argo CD's.
func IsKept(obj metav1.Object) bool {
	return keep.IsMarked(obj) || argoKeeps.MatchString(obj.GetAnnotations()["argocd.argoproj.io/sync-options"])
}

// A Stage is a part of a wave. It is applied after those before it, and removed before them.
type Stage int

// The stages, in the order of an apply.
const (
	Foundations  Stage = iota // what other objects are in, or instances of
	Policies                  // what admission looks up
	Bindings                  // what refers to those, and what pods read as they start
	Workloads                 // pods, their controllers, and what routes to them
	Custom                    // removed while their operator still runs
	Interceptors              // these can block requests until their pods serve
)

// Kinds that need special care, as schema.GroupKind prints them.
const (
	NamespaceKind = "Namespace"
	CRDKind       = "CustomResourceDefinition.apiextensions.k8s.io"
	VolumeKind    = "PersistentVolume"
	ClaimKind     = "PersistentVolumeClaim"
	JobKind       = "Job.batch"
)

func stageOf(kind schema.GroupKind) Stage {
	switch kind.Group {
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return Interceptors
	case "apps", "batch", "autoscaling":
		return Workloads
	case "storage.k8s.io", "scheduling.k8s.io", "node.k8s.io", "flowcontrol.apiserver.k8s.io", "resource.k8s.io", "policy":
		return Policies
	}
	switch kind.String() {
	case NamespaceKind, CRDKind:
		return Foundations
	case "ServiceAccount", "ResourceQuota", "LimitRange", VolumeKind,
		"Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io",
		"NetworkPolicy.networking.k8s.io", "IngressClass.networking.k8s.io":
		return Policies
	case "ConfigMap", "Secret", "Service", "Endpoints", "EndpointSlice.discovery.k8s.io", ClaimKind,
		"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return Bindings
	case "Pod", "PodTemplate", "ReplicationController", "Ingress.networking.k8s.io":
		return Workloads
	}
	return Custom
}

// Compare orders steps by wave, stage, kind, namespace and name.
func Compare(a, b *Step) int {
	return cmp.Or(
		a.Wave.Compare(b.Wave),
		cmp.Compare(a.Stage, b.Stage),
		strings.Compare(a.GVK.Kind, b.GVK.Kind),
		strings.Compare(a.GVK.Group, b.GVK.Group),
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
	)
}

// Batches cuts sorted steps between any two that do not go together.
func Batches[T any](steps []T, together func(step, next T) bool) (batches [][]T) {
	start := 0
	for i, s := range steps {
		if i+1 == len(steps) || !together(s, steps[i+1]) {
			batches, start = append(batches, steps[start:i+1]), i+1
		}
	}
	return batches
}
