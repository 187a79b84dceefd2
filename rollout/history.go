package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

const (
	revisionAnnotation    = "deployment.kubernetes.io/revision"
	changeCauseAnnotation = "kubernetes.io/change-cause"
)

// Revision is one pod template that a workload has had.
type Revision struct {
	// Number is what "kubectl rollout history" shows. A revision that is gone
	// back to gets a new, highest number.
	Number int64
	// Name is that of the ReplicaSet or ControllerRevision that records it.
	Name string
	// Created is when the template was first used.
	Created time.Time
	// ChangeCause is the annotation kubernetes.io/change-cause, safe to print.
	ChangeCause string
	// Current is set if the workload's spec has this template now.
	Current  bool
	Template corev1.PodTemplateSpec
}

// History returns the revisions that the cluster has kept of a Deployment,
// StatefulSet or DaemonSet, lowest number first. The object may be typed or
// unstructured; only its kind, namespace, name and any UID are used.
//
// History needs get on the workload, and list on replicasets for a Deployment
// or on controllerrevisions for the others.
func History(ctx context.Context, c kubernetes.Interface, obj runtime.Object) ([]Revision, error) {
	w, err := fetch(ctx, c, obj, withRevisions())
	if err != nil {
		return nil, failure("read the history of", obj, err)
	}
	records, err := w.revisions(ctx)
	if err != nil {
		return nil, failure("read the history of", obj, err)
	}
	history := make([]Revision, len(records))
	for i, r := range records {
		history[i] = r.Revision
	}
	return history, nil
}

// A record is a Revision with what the package itself needs of it.
type record struct {
	Revision
	holder metav1.Object // the ReplicaSet or ControllerRevision
	// podLabel is the value of the label by which the revision's pods are known.
	podLabel string
	// stored is the template as a ControllerRevision has it, with any fields
	// that are newer than this client.
	stored map[string]json.RawMessage
}

// revisions lists the records of w in the order of their numbers.
func (w workload) revisions(ctx context.Context) ([]record, error) {
	opts, err := w.listOptions()
	if err != nil {
		return nil, err
	}
	list := w.controllerRevisions
	if w.kind == kindDeployment {
		list = w.replicaSets
	}
	records, err := list(ctx, opts)
	if err != nil {
		return nil, err
	}
	for i := range records {
		r := &records[i]
		r.Name, r.Created = r.holder.GetName(), r.holder.GetCreationTimestamp().Time
		r.ChangeCause = text.Line(r.holder.GetAnnotations()[changeCauseAnnotation])
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.Number, b.Number) })
	w.markCurrent(records)
	return records, nil
}

// markCurrent marks the one record, if any, of w's present template.
func (w workload) markCurrent(records []record) {
	template := *w.template
	if w.kind == kindDeployment {
		template = withoutHash(w.template)
	}
	for i, r := range slices.Backward(records) {
		if equality.Semantic.DeepEqual(r.Template, template) {
			records[i].Current = true
			return
		}
	}
	// A ControllerRevision lacks the defaults of a server that is newer than it.
	if s, err := judge(w.Object); err == nil && s.Reason != reasonNotObserved && w.kind != kindDeployment {
		latest, _ := w.latest(records)
		for i := range records {
			records[i].Current = records[i].Name == latest.Name
		}
	}
}

// withoutHash removes the label that the Deployment controller adds.
func withoutHash(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	plain := template.DeepCopy()
	delete(plain.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return *plain
}

func (w workload) replicaSets(ctx context.Context, opts metav1.ListOptions) ([]record, error) {
	list, err := w.client.AppsV1().ReplicaSets(w.GetNamespace()).List(ctx, opts)
	if err != nil {
		return nil, err
	}
	var records []record
	for i := range list.Items {
		set := &list.Items[i]
		// One that was adopted a moment ago has no number yet.
		if number, err := strconv.ParseInt(set.Annotations[revisionAnnotation], 10, 64); err == nil && w.controls(set) {
			const hash = appsv1.DefaultDeploymentUniqueLabelKey
			records = append(records, record{
				Revision: Revision{Number: number, Template: withoutHash(&set.Spec.Template)},
				holder:   set,
				podLabel: cmp.Or(set.Labels[hash], set.Spec.Template.Labels[hash]),
			})
		}
	}
	return records, nil
}

func (w workload) controllerRevisions(ctx context.Context, opts metav1.ListOptions) ([]record, error) {
	list, err := w.client.AppsV1().ControllerRevisions(w.GetNamespace()).List(ctx, opts)
	if err != nil {
		return nil, err
	}
	var records []record
	for i := range list.Items {
		revision := &list.Items[i]
		if !w.controls(revision) {
			continue
		}
		r := record{
			Revision: Revision{Number: revision.Revision},
			holder:   revision,
			podLabel: revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey],
		}
		if err := r.decode(revision.Data.Raw); err != nil {
			return nil, fmt.Errorf("%w: ControllerRevision %s: %w", errUnreadable, revision.Name, err)
		}
		records = append(records, r)
	}
	return records, nil
}

// decode reads the strategic merge patch that a ControllerRevision holds.
func (r *record) decode(patch []byte) error {
	if len(patch) == 0 {
		return nil
	}
	var content struct {
		Spec struct{ Template json.RawMessage }
	}
	if err := json.Unmarshal(patch, &content); err != nil {
		return err
	}
	err := errors.Join(json.Unmarshal(content.Spec.Template, &r.Template), json.Unmarshal(content.Spec.Template, &r.stored))
	delete(r.stored, "$patch")
	return err
}

// latest picks the revision that w's controller is rolling out, which is only
// that of w's spec if the controller has observed it.
func (w workload) latest(records []record) (record, bool) {
	for _, r := range slices.Backward(records) {
		switch o := w.Object.(type) {
		case *appsv1.Deployment:
			if awaitsReplicaSet(o) && !r.Current {
				continue
			}
		case *appsv1.StatefulSet:
			if r.Name != o.Status.UpdateRevision {
				continue
			}
		}
		return r, true
	}
	return record{}, false
}
