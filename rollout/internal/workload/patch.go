package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
)

const restartAnnotation = "kubectl.kubernetes.io/restartedAt"

// An Operation is one step of a JSON patch. "add" also replaces.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Patch sends the operations on condition that the spec is still that of w. A resourceVersion
// would do for that, but during a rollout every status update would defeat it.
func (w Workload) Patch(ctx context.Context, operations []Operation, opts metav1.PatchOptions) (object.Object, error) {
	if w.GetUID() != "" {
		operations = append(operations, Operation{"test", "/metadata/uid", w.GetUID()})
	}
	if w.GetGeneration() != 0 {
		operations = append(operations, Operation{"test", "/metadata/generation", w.GetGeneration()})
	}
	return w.send(ctx, operations, opts)
}

func (w Workload) send(ctx context.Context, operations []Operation, opts metav1.PatchOptions) (object.Object, error) {
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	apps, namespace, name := w.Client.AppsV1(), w.GetNamespace(), w.GetName()
	switch w.Kind {
	case kinds.StatefulSet:
		return apps.StatefulSets(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
	case kinds.DaemonSet:
		return apps.DaemonSets(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
	}
	return apps.Deployments(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
}

// IsPaused reports whether w is a paused Deployment.
func (w Workload) IsPaused() bool {
	d, ok := w.Object.(*appsv1.Deployment)
	return ok && d.Spec.Paused
}

// PlanPause gives the operations, if any, that set spec.paused.
func (w Workload) PlanPause(paused bool) []Operation {
	if w.IsPaused() == paused {
		return nil
	}
	return []Operation{{"add", "/spec/paused", paused}}
}

// PlanRestart gives the operations that stamp the pod template.
func (w Workload) PlanRestart() []Operation {
	annotations := map[string]string{}
	maps.Copy(annotations, w.template.Annotations)
	annotations[restartAnnotation] = restartStamp(time.Now(), annotations[restartAnnotation])
	return []Operation{{"add", "/spec/template/metadata/annotations", annotations}}
}

// restartStamp gives the time in whole seconds, unless that would repeat an
// earlier stamp and so restart nothing, or go back to an old revision.
func restartStamp(now time.Time, previous string) string {
	stamp := now.Truncate(time.Second)
	if last, err := time.Parse(time.RFC3339, previous); err == nil && last.Truncate(time.Second).Equal(stamp) {
		stamp = last.Add(time.Nanosecond)
	}
	return stamp.UTC().Format(time.RFC3339Nano)
}

// PlanUndo gives the operations, if any, that go back to target.
func (w Workload) PlanUndo(ctx context.Context, target Revision) ([]Operation, error) {
	switch {
	case target.Current:
		return nil, nil
	case len(target.Template.Spec.Containers) == 0:
		return nil, fmt.Errorf("revision %d holds no pod template", target.Number)
	case w.Kind != kinds.Deployment:
		return []Operation{{"add", "/spec/template", target.stored}}, nil
	}
	template, err := w.wholeTemplate(ctx, target)
	return []Operation{
		{"add", "/spec/template", template},
		{"add", "/metadata/annotations", restoredAnnotations(w.GetAnnotations(), target.Source.GetAnnotations())},
	}, err
}

// wholeTemplate reads a ReplicaSet's template again as JSON, since the Go type drops fields that are newer than it.
func (w Workload) wholeTemplate(ctx context.Context, r Revision) (any, error) {
	c := DynamicReader(w.Client.AppsV1().RESTClient())
	if c == nil {
		return r.Template, nil
	}
	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + r.Source.GetName()} // a list needs no verb beyond those of History
	sets, err := c.Resource(appsv1.SchemeGroupVersion.WithResource("replicasets")).Namespace(w.GetNamespace()).List(ctx, byName)
	if err != nil || len(sets.Items) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("revision %d has just been removed", r.Number))
	}
	unstructured.RemoveNestedField(sets.Items[0].Object, "spec", "template", "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
	template, _, err := unstructured.NestedFieldNoCopy(sets.Items[0].Object, "spec", "template")
	return template, err
}

// restoredAnnotations takes the annotations that the controller copied to the
// ReplicaSet, except for bookkeeping, which stays as it is on the Deployment.
func restoredAnnotations(deployment, replicaSet map[string]string) map[string]string {
	restored := map[string]string{}
	maps.Copy(restored, deployment)
	maps.DeleteFunc(restored, func(key, _ string) bool { return !isBookkeeping(key) })
	for key, value := range replicaSet {
		if !isBookkeeping(key) {
			restored[key] = value
		}
	}
	return restored
}

func isBookkeeping(annotation string) bool {
	return slices.Contains([]string{
		RevisionAnnotation, "deployment.kubernetes.io/revision-history",
		"deployment.kubernetes.io/desired-replicas", "deployment.kubernetes.io/max-replicas",
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo,
	}, annotation)
}

// HandOver follows a patch of w by manager. It gives the fields that the patch has set to the manager that
// applies w, if there is one, since an apply removes only the fields that its own manager has.
//
// The patch keeps two sorts of field. Those that another writer had before are not the applier's to remove.
// A container's image is removed with its container anyway, and makes an apply that is not forced conflict.
func (w Workload) HandOver(ctx context.Context, manager string) error {
	applier, kept := "", fieldpath.NewSet()
	for _, entry := range w.GetManagedFields() {
		fields := fieldsOf(entry)
		if applier == "" && entry.Operation == metav1.ManagedFieldsOperationApply && fields.Has(fieldpath.MakePathOrDie("spec", "selector")) {
			applier = entry.Manager
		} else {
			kept = kept.Union(fields)
		}
	}
	if applier == "" {
		return nil
	}
	backoff := retry.DefaultRetry
	backoff.Steps = 20 // the controller is writing the status of the new rollout
	return retry.RetryOnConflict(backoff, func() error {
		live, err := Get(ctx, w.Client, w.Kind, w.GetNamespace(), w.GetName())
		if err != nil || live.GetUID() != w.GetUID() {
			return err
		}
		entries := live.GetManagedFields()
		from, to := indexOf(entries, manager, metav1.ManagedFieldsOperationUpdate), indexOf(entries, applier, metav1.ManagedFieldsOperationApply)
		if from < 0 || to < 0 {
			return nil
		}
		moved := withoutImages(fieldsOf(entries[from]).Difference(kept))
		if moved.Empty() {
			return nil
		}
		if err := errors.Join(setFields(&entries[to], fieldsOf(entries[to]).Union(moved)), setFields(&entries[from], fieldsOf(entries[from]).Difference(moved))); err != nil {
			return err
		}
		operations := []Operation{{"add", "/metadata/managedFields", entries}, {"add", "/metadata/resourceVersion", live.GetResourceVersion()}}
		_, err = w.send(ctx, operations, metav1.PatchOptions{FieldManager: manager})
		return err
	})
}

func indexOf(entries []metav1.ManagedFieldsEntry, manager string, operation metav1.ManagedFieldsOperationType) int {
	return slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Operation == operation && e.Subresource == ""
	})
}

func withoutImages(fields *fieldpath.Set) *fieldpath.Set {
	rest := fieldpath.NewSet()
	fields.Iterate(func(path fieldpath.Path) {
		if !strings.HasSuffix(path.String(), "].image") || strings.HasPrefix(path.String(), ".spec.template.spec.volumes") {
			rest.Insert(path)
		}
	})
	return rest
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // the server stores no entry that it cannot read
	}
	return fields
}

func setFields(entry *metav1.ManagedFieldsEntry, fields *fieldpath.Set) error {
	data, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return err
}
