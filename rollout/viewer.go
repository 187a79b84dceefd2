package rollout

import (
	"cmp"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// StatusViewer is the interface behind "kubectl rollout status". Code that uses
// kubectl's viewers can change one import and drop k8s.io/kubectl.
//
// The verdict is that of [StatusOf]. Wherever kubectl's agrees, the line and
// the error text are kubectl's too; docs/rollout.md lists the differences.
type StatusViewer interface {
	// Status returns a line that ends in a newline, and whether the rollout is
	// complete. A failed rollout is an error that wraps [ErrFailed], and an
	// object that is being deleted one that wraps [ErrDeleted]. A revision of
	// zero means whichever is the latest.
	Status(obj runtime.Unstructured, revision int64) (string, bool, error)
}

// StatusViewerFor returns the viewer for a Deployment, DaemonSet or
// StatefulSet. For another kind the error wraps [errors.ErrUnsupported].
func StatusViewerFor(kind schema.GroupKind) (StatusViewer, error) {
	switch kinds.Workload(kind) {
	case kinds.Deployment:
		return &DeploymentStatusViewer{}, nil
	case kinds.DaemonSet:
		return &DaemonSetStatusViewer{}, nil
	case kinds.StatefulSet:
		return &StatefulSetStatusViewer{}, nil
	}
	return nil, kubectlError{"no status viewer has been implemented for " + text.Line(kind.String()), errors.ErrUnsupported}
}

// DeploymentStatusViewer is the [StatusViewer] for Deployments.
type DeploymentStatusViewer struct{}

// Status implements [StatusViewer]. It compares the revision only once the
// controller has observed the Deployment's generation.
func (DeploymentStatusViewer) Status(obj runtime.Unstructured, revision int64) (string, bool, error) {
	d, name, err := view(obj, kinds.Deployment, revision, readPinnedDeployment)
	if err != nil {
		return "", false, err
	}
	s := newStatus(verdict.Deployment(d))
	if s.Reason == ReasonNotObserved {
		return "Waiting for deployment spec update to be observed...\n", false, nil
	}
	if revision != 0 {
		if mismatch, err := workload.CheckDeploymentRevision(d, revision); mismatch != "" || err != nil {
			return "", false, cmp.Or[error](err, kubectlError{mismatch, ErrFailed})
		}
	}
	var detail string
	switch total := d.Status.Replicas; {
	case s.Done():
		return fmt.Sprintf("deployment %q successfully rolled out\n", name), true, nil
	case s.Phase == Failed:
		return "", false, kubectlError{fmt.Sprintf("deployment %q exceeded its progress deadline", name), ErrFailed}
	case s.Updated < s.Desired:
		detail = fmt.Sprintf("%d out of %d new replicas have been updated", s.Updated, s.Desired)
	case total > s.Updated:
		detail = fmt.Sprintf("%d old replicas are pending termination", total-s.Updated)
	case s.Available < s.Updated:
		detail = fmt.Sprintf("%d of %d updated replicas are available", s.Available, s.Updated)
	default:
		detail = s.Message
	}
	return fmt.Sprintf("Waiting for deployment %q rollout to finish: %s...\n", name, detail), false, nil
}

// DaemonSetStatusViewer is the [StatusViewer] for DaemonSets.
type DaemonSetStatusViewer struct{}

// Status implements [StatusViewer]. A DaemonSet does not record its revision,
// so any but zero is an error; [WaitOptions] can pin one.
func (DaemonSetStatusViewer) Status(obj runtime.Unstructured, revision int64) (string, bool, error) {
	set, name, err := view(obj, kinds.DaemonSet, revision, verdict.Read[appsv1.DaemonSet])
	if err != nil {
		return "", false, err
	}
	var detail string
	switch s := newStatus(verdict.DaemonSet(set)); {
	case s.Reason == ReasonNotObserved:
		return "Waiting for daemon set spec update to be observed...\n", false, nil
	case s.Done():
		return fmt.Sprintf("daemon set %q successfully rolled out\n", name), true, nil
	case s.Reason == ReasonUpdating:
		detail = fmt.Sprintf("%d out of %d new pods have been updated", s.Updated, s.Desired)
	case s.Reason == ReasonUnavailable:
		detail = fmt.Sprintf("%d of %d updated pods are available", s.Available, s.Desired)
	default:
		detail = s.Message
	}
	return fmt.Sprintf("Waiting for daemon set %q rollout to finish: %s...\n", name, detail), false, nil
}

// StatefulSetStatusViewer is the [StatusViewer] for StatefulSets.
type StatefulSetStatusViewer struct{}

// Status implements [StatusViewer]. A StatefulSet does not record the number of
// its revision, so any but zero is an error; [WaitOptions] can pin one.
func (StatefulSetStatusViewer) Status(obj runtime.Unstructured, revision int64) (string, bool, error) {
	set, name, err := view(obj, kinds.StatefulSet, revision, verdict.Read[appsv1.StatefulSet])
	if err != nil {
		return "", false, err
	}
	reason, message, pods := verdict.StatefulSet(set)
	s := newStatus(reason, message, pods)
	// kubectl speaks of a partition whenever there are rollingUpdate settings.
	partitioned := verdict.UsesRollingUpdate(set) && set.Spec.UpdateStrategy.RollingUpdate != nil
	latest := text.Line(set.Status.UpdateRevision)
	switch {
	case s.Reason == ReasonNotObserved || set.Status.ObservedGeneration == 0:
		return "Waiting for statefulset spec update to be observed...\n", false, nil
	case s.Done() && partitioned:
		return fmt.Sprintf("partitioned roll out complete: %d new pods have been updated...\n", s.Updated), true, nil
	case s.Done():
		return fmt.Sprintf("statefulset rolling update complete %d pods at revision %s...\n", s.Updated, latest), true, nil
	case s.Phase == Paused:
	case set.Status.ReadyReplicas < s.Desired:
		return fmt.Sprintf("Waiting for %d pods to be ready...\n", s.Desired-set.Status.ReadyReplicas), false, nil
	case partitioned && s.Reason == ReasonUpdating:
		return fmt.Sprintf("Waiting for partitioned roll out to finish: %d out of %d new pods have been updated...\n",
			s.Updated, pods.Desired-pods.Held), false, nil
	case !partitioned && set.Status.UpdateRevision != set.Status.CurrentRevision:
		return fmt.Sprintf("waiting for statefulset rolling update to complete %d pods at revision %s...\n", s.Updated, latest), false, nil
	}
	return fmt.Sprintf("Waiting for statefulset %q rollout to finish: %s...\n", name, s.Message), false, nil
}

// view reads obj as the given kind. Like kubectl it accepts an object that
// states no kind, which is what converting a typed one gives.
func view[T any](obj runtime.Unstructured, kind string, revision int64, read func(*field.Reader, map[string]any) *T) (*T, string, error) {
	if object.IsNil(obj) {
		return nil, "", objectError("judge", obj, verdict.ErrNilObject)
	}
	var r field.Reader
	content := obj.UnstructuredContent()
	typed, name := read(&r, content), r.String(r.Map(content, "metadata"), "name")
	err := r.Err
	switch stated := workload.KindOf(obj); {
	case verdict.IsList(obj):
		err = verdict.ErrNotOneObject
	case cmp.Or(stated.Kind, kind) != kind, stated.Group != "" && kinds.Workload(stated.GroupKind()) == "":
		err = fmt.Errorf("this viewer is for a %s: %w", kind, errors.ErrUnsupported)
	case revision < 0:
		err = errNegativeRevision
	case revision > 0 && kind != kinds.Deployment:
		err = fmt.Errorf("a %s does not record its revision, so pass 0 or use Wait: %w", kind, errors.ErrUnsupported)
	case verdict.IsDeleting(obj):
		err = ErrDeleted
	}
	if err != nil {
		return nil, "", objectError("judge", obj, err)
	}
	return typed, name, nil
}

// readPinnedDeployment adds what workload.CheckDeploymentRevision needs.
func readPinnedDeployment(r *field.Reader, content map[string]any) *appsv1.Deployment {
	var d appsv1.Deployment
	verdict.ReadDeployment(r, content, &d)
	d.Spec.Strategy.Type = appsv1.DeploymentStrategyType(r.String(r.Map(r.Map(content, "spec"), "strategy"), "type"))
	metadata := r.Map(content, "metadata")
	d.Name = r.String(metadata, "name")
	if number := r.Map(metadata, "annotations")[workload.RevisionAnnotation]; number != nil {
		d.Annotations = map[string]string{workload.RevisionAnnotation: fmt.Sprint(number)}
	}
	return &d
}

// A kubectlError has exactly kubectl's text, and still wraps a cause.
type kubectlError struct {
	text  string
	cause error
}

func (e kubectlError) Error() string { return e.text }
func (e kubectlError) Unwrap() error { return e.cause }
