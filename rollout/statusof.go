package rollout

import (
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
)

// StatusOf judges one object of any kind, typed or unstructured. It makes no
// request and leaves obj as it is, so obj may come straight from a cache. The
// verdict is only as fresh as obj: after a write, judge the object that the
// write returned, since a cache may still hold the previous, complete one.
//
// A failed rollout is a Status, not an error. An error means that obj cannot
// be read: it is nil, a list or only metadata, it is unstructured and has no
// kind, or a built-in kind has a field of the wrong type.
func StatusOf(obj runtime.Object) (Status, error) {
	s, err := judge(obj)
	if err != nil {
		return Status{}, failure("judge", obj, err)
	}
	if isDeleting(obj) {
		return s.asTerminating(), nil
	}
	return s, nil
}

// judge is StatusOf, except that it overlooks deletion.
func judge(obj runtime.Object) (Status, error) {
	if isNil(obj) {
		return Status{}, errNilObject
	}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return deploymentStatus(obj), nil
	case *appsv1.StatefulSet:
		return statefulSetStatus(obj), nil
	case *appsv1.DaemonSet:
		return daemonSetStatus(obj), nil
	case *appsv1.ReplicaSet:
		return replicaSetStatus(obj), nil
	case *batchv1.Job:
		return jobStatus(obj), nil
	case *corev1.Pod:
		return podStatus(obj), nil
	case *corev1.PersistentVolumeClaim:
		return claimStatus(obj), nil
	case *corev1.Service:
		return serviceStatus(obj), nil
	case *apiextensionsv1.CustomResourceDefinition:
		return crdStatus(obj), nil
	case *apiregistrationv1.APIService:
		return apiServiceStatus(obj), nil
	case *metav1.PartialObjectMetadata:
		return Status{}, fmt.Errorf("metadata alone has no status: %w", errors.ErrUnsupported)
	case runtime.Unstructured:
		return judgeUnstructured(obj)
	case metav1.Object:
		return judgeOtherType(obj.(runtime.Object))
	}
	return Status{}, errNotOneObject
}

func judgeUnstructured(obj runtime.Unstructured) (Status, error) {
	if isList(obj) {
		return Status{}, errNotOneObject
	}
	gk := obj.GetObjectKind().GroupVersionKind().GroupKind()
	if gk.Kind == "" {
		return Status{}, errors.New("it has no kind, or no valid apiVersion")
	}
	if gk.Group == "" && obj.UnstructuredContent()["apiVersion"] != "v1" {
		return Status{}, errors.New("it has no valid apiVersion")
	}
	return judgeContent(gk, obj.UnstructuredContent())
}

// judgeOtherType serves custom types, and built-in ones without a case of
// their own, among them the old API versions of the workloads.
func judgeOtherType(obj runtime.Object) (Status, error) {
	kind := kindOf(obj)
	gk := kind.GroupKind()
	if kind.Version == "" {
		gk.Group = "custom" // every built-in type has a known version
	}
	if isBuiltIn(gk.Group) && workloadKind(gk) == "" && gk.Kind != kindCRD && gk.Kind != kindAPIService {
		return existsStatus(), nil
	}
	data, err := json.Marshal(obj)
	if err != nil {
		return Status{}, err
	}
	var content map[string]any
	if err := utiljson.Unmarshal(data, &content); err != nil {
		return Status{}, err
	}
	return judgeContent(gk, content)
}

// judgeContent reads the few fields that a kind's rules need into its Go type,
// so that typed and unstructured objects share those rules.
func judgeContent(gk schema.GroupKind, content map[string]any) (Status, error) {
	if !isBuiltIn(gk.Group) {
		return customStatus(content), nil
	}
	var r field.Reader
	s := existsStatus()
	switch workloadKind(gk) {
	case kindDeployment:
		var d appsv1.Deployment
		readDeployment(&r, content, &d)
		s = deploymentStatus(&d)
	case kindStatefulSet:
		s = statefulSetStatus(readStatefulSet(&r, content))
	case kindDaemonSet:
		s = daemonSetStatus(readDaemonSet(&r, content))
	case kindReplicaSet:
		s = replicaSetStatus(readReplicaSet(&r, content))
	case kindJob:
		s = jobStatus(readJob(&r, content))
	case kindPod:
		s = podStatus(readPod(&r, content))
	default:
		switch gk {
		case schema.GroupKind{Kind: "PersistentVolumeClaim"}:
			s = claimStatus(readClaim(&r, content))
		case schema.GroupKind{Kind: "Service"}:
			s = serviceStatus(readService(&r, content))
		case schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: kindCRD}:
			s = crdStatus(readCRD(&r, content))
		case schema.GroupKind{Group: apiregistrationv1.GroupName, Kind: kindAPIService}:
			s = apiServiceStatus(readAPIService(&r, content))
		}
	}
	return s, r.Err
}

func existsStatus() Status { return verdict(Complete, "Exists", "it exists") }

func isList(obj runtime.Unstructured) bool {
	// A custom resource may have a field named items, but a list has no name.
	m, ok := obj.(metav1.Object)
	return !ok || obj.IsList() && m.GetName() == ""
}

func isDeleting(obj runtime.Object) bool {
	if u, ok := obj.(runtime.Unstructured); ok {
		metadata, _ := u.UnstructuredContent()["metadata"].(map[string]any)
		stamp := metadata["deletionTimestamp"]
		return stamp != nil && stamp != ""
	}
	m, ok := obj.(metav1.Object)
	return ok && m.GetDeletionTimestamp() != nil
}
