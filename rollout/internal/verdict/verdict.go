// Package verdict decides from an object alone whether it has rolled out. It
// imports no client.
//
// A rule gives a reason, a message and, for a workload, its counts of pods. Package rollout knows
// the phase of each reason, and builds the Status. One of its tests checks the reasons spelt here.
//
// Each kind that runs pods has a file with its rules, and the other built-in kinds share builtin.go. The rules
// work on Go types. For an unstructured object, only the fields that they need are read into that type.
package verdict

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/convention"
	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
)

// The errors for what is not an object.
var (
	ErrNilObject    = errors.New("the object is nil")
	ErrNotOneObject = fmt.Errorf("it is not a single object: %w", errors.ErrUnsupported)
)

// Of judges one object of any kind, typed or unstructured, as if it had no deletion timestamp.
func Of(obj runtime.Object) (reason, message string, pods Replicas, err error) {
	if object.IsNil(obj) {
		return "", "", pods, ErrNilObject
	}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		reason, message, pods = Deployment(obj)
	case *appsv1.StatefulSet:
		reason, message, pods = StatefulSet(obj)
	case *appsv1.DaemonSet:
		reason, message, pods = DaemonSet(obj)
	case *appsv1.ReplicaSet:
		reason, message, pods = replicaSetStatus(obj)
	case *batchv1.Job:
		reason, message, pods = jobStatus(obj)
	case *corev1.Pod:
		reason, message = podStatus(obj)
	case *corev1.PersistentVolumeClaim:
		reason, message = claimStatus(obj)
	case *corev1.Service:
		reason, message = serviceStatus(obj)
	case *apiextensionsv1.CustomResourceDefinition:
		reason, message = crdStatus(obj)
	case *metav1.PartialObjectMetadata:
		return "", "", pods, fmt.Errorf("metadata alone has no status: %w", errors.ErrUnsupported)
	case runtime.Unstructured:
		return judgeUnstructured(obj)
	case metav1.Object:
		return judgeOtherType(obj.(runtime.Object))
	default:
		err = ErrNotOneObject
	}
	return reason, message, pods, err
}

func judgeUnstructured(obj runtime.Unstructured) (reason, message string, pods Replicas, err error) {
	if IsList(obj) {
		return "", "", pods, ErrNotOneObject
	}
	gk := obj.GetObjectKind().GroupVersionKind().GroupKind()
	if gk.Kind == "" || gk.Group == "" && obj.UnstructuredContent()["apiVersion"] != "v1" {
		return "", "", pods, errors.New("it has no kind, or no valid apiVersion")
	}
	return judgeContent(gk, obj.UnstructuredContent())
}

// judgeOtherType serves custom types, and built-in ones without a case of
// their own, among them the old API versions of the workloads.
func judgeOtherType(obj runtime.Object) (reason, message string, pods Replicas, err error) {
	gk, hasRules := groupKindOfType(obj)
	if !hasRules {
		return "Exists", "it exists", pods, nil
	}
	var content map[string]any
	data, err := json.Marshal(obj)
	if err = cmp.Or(err, utiljson.Unmarshal(data, &content)); err != nil {
		return "", "", pods, err
	}
	return judgeContent(gk, content)
}

// judgeContent reads the few fields that a kind's rules need into its Go type,
// so that typed and unstructured objects share those rules.
func judgeContent(gk schema.GroupKind, content map[string]any) (reason, message string, pods Replicas, err error) {
	var r field.Reader
	switch workload := kinds.Workload(gk); {
	case !object.IsBuiltInGroup(gk.Group):
		reason, message = convention.Judge(content)
	case workload == kinds.Deployment:
		var d appsv1.Deployment
		ReadDeployment(&r, content, &d)
		reason, message, pods = Deployment(&d)
	case workload == kinds.StatefulSet:
		reason, message, pods = StatefulSet(ReadStatefulSet(&r, content))
	case workload == kinds.DaemonSet:
		reason, message, pods = DaemonSet(ReadDaemonSet(&r, content))
	case workload == kinds.ReplicaSet:
		reason, message, pods = replicaSetStatus(Read[appsv1.ReplicaSet](&r, content))
	case workload == kinds.Job:
		reason, message, pods = jobStatus(Read[batchv1.Job](&r, content))
	case workload == kinds.Pod:
		reason, message = podStatus(Read[corev1.Pod](&r, content))
	case kinds.IsClaim(gk):
		reason, message = claimStatus(Read[corev1.PersistentVolumeClaim](&r, content))
	case gk == schema.GroupKind{Kind: "Service"}:
		reason, message = serviceStatus(Read[corev1.Service](&r, content))
	case gk == apiextensionsv1.Kind(kinds.CRD):
		reason, message = crdStatus(Read[apiextensionsv1.CustomResourceDefinition](&r, content))
	default:
		reason, message = conditionStatus(gk.Kind, &r, content)
	}
	return reason, message, pods, r.Err
}

// Read reads the generation, the status and those fields of the spec that some rule needs. The rest can be large, as a CRD's schema is.
// The kinds that are judged most often have readers of their own, which are ten times faster.
func Read[T any](r *field.Reader, content map[string]any) *T {
	metadata, spec := map[string]any{"generation": r.Int64(r.Map(content, "metadata"), "generation")}, map[string]any{}
	for _, name := range []string{"replicas", "minReadySeconds", "updateStrategy", "completions", "suspend", "restartPolicy", "volumes", "resources", "type"} {
		if value := r.Map(content, "spec")[name]; value != nil {
			spec[name] = value
		}
	}
	var typed T
	r.Decode(map[string]any{"metadata": metadata, "spec": spec, "status": r.Map(content, "status")}, &typed)
	return &typed
}

// groupKindOfType finds the kind of a typed object without a scheme, which would
// bring in the clients. hasRules is false for a built-in kind that has no status.
func groupKindOfType(obj runtime.Object) (gk schema.GroupKind, hasRules bool) {
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	if !object.IsBuiltInType(t) {
		if stated := obj.GetObjectKind(); stated != nil && stated.GroupVersionKind().Version != "" {
			return stated.GroupVersionKind().GroupKind(), true
		}
		return schema.GroupKind{Group: "custom", Kind: t.Name()}, true
	}
	// The import path ends in the first word of the group, and the version.
	gk = schema.GroupKind{Group: path.Base(path.Dir(t.PkgPath())), Kind: t.Name()}
	if gk.Kind == kinds.CRD {
		gk.Group += ".k8s.io"
	} else if kinds.Workload(gk) == "" {
		gk.Group = "" // the remaining rules need only the kind's name
	}
	_, hasRules = t.FieldByName("Status")
	return gk, hasRules
}

// IsList reports whether obj is a list, and not one object.
func IsList(obj runtime.Unstructured) bool {
	// A custom resource may have a field named items, but a list has no name.
	m, ok := obj.(metav1.Object)
	return !ok || obj.IsList() && m.GetName() == ""
}

// IsDeleting reports whether obj has a deletion timestamp.
func IsDeleting(obj runtime.Object) bool {
	if u, ok := obj.(runtime.Unstructured); ok {
		metadata, _ := u.UnstructuredContent()["metadata"].(map[string]any)
		stamp := metadata["deletionTimestamp"]
		return stamp != nil && stamp != ""
	}
	m, ok := obj.(metav1.Object)
	return ok && m.GetDeletionTimestamp() != nil
}
