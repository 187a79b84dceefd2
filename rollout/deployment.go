package rollout

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

const reasonReplicaSetRefused = "ReplicaSetCreateError"

func deploymentStatus(d *appsv1.Deployment) Status {
	r := replicas{
		desired:   orOne(d.Spec.Replicas),
		total:     d.Status.Replicas,
		updated:   d.Status.UpdatedReplicas,
		available: availablePods(d.Status.ReadyReplicas, d.Status.AvailableReplicas, d.Spec.MinReadySeconds),
	}
	s := r.status()
	if d.Generation > d.Status.ObservedGeneration {
		s = s.asNotObserved()
		s.Message = text.Detail(s.Message, replicaSetRefusal(d))
		return s
	}
	if s.Done() {
		return s
	}
	// A paused Deployment still scales, so it needs nobody unless it has a
	// template to change over to.
	if d.Spec.Paused && (r.total > r.updated || r.updated == 0) {
		return s.as(Paused, "Paused", "the rollout is paused: "+s.Message)
	}

	refusal, refused := replicaFailure(d)
	switch {
	case !timedOut(d) && refused:
		return s.as(Progressing, reasonReplicaFailure, text.Detail(s.Message, refusal))
	case !timedOut(d):
		return s
	case r.updated == 0 && r.total > 0 && !refused:
		// The controller carries the condition into the next generation until
		// it first sees progress. Every pod here is of an earlier template.
		return s.as(Progressing, reasonDeadlineInDoubt, s.Message+", and the missed deadline may be that of an earlier rollout")
	}
	return s.as(Failed, reasonDeadlineExceeded, text.Detail("the progress deadline was exceeded", s.Message, refusal))
}

func timedOut(d *appsv1.Deployment) bool {
	for i := range d.Status.Conditions {
		if c := &d.Status.Conditions[i]; c.Type == appsv1.DeploymentProgressing {
			return c.Reason == reasonDeadlineExceeded
		}
	}
	return false
}

func replicaFailure(d *appsv1.Deployment) (message string, found bool) {
	for i := range d.Status.Conditions {
		if c := &d.Status.Conditions[i]; c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message, true
		}
	}
	return "", false
}

// replicaSetRefusal says why d's ReplicaSet cannot be created, if that is so.
// The controller leaves the generation unobserved for as long as that lasts.
func replicaSetRefusal(d *appsv1.Deployment) string {
	for i := range d.Status.Conditions {
		if c := &d.Status.Conditions[i]; c.Type == appsv1.DeploymentProgressing && c.Reason == reasonReplicaSetRefused {
			return c.Message
		}
	}
	return ""
}

// awaitsReplicaSet reports whether d may have observed its spec without having
// made a ReplicaSet for it, so that its revision is still the previous one.
func awaitsReplicaSet(d *appsv1.Deployment) bool {
	return d.Status.UpdatedReplicas == 0 && orOne(d.Spec.Replicas) > 0 &&
		(d.Spec.Paused || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType)
}

// readDeployment fills d, which the caller can then keep on its stack.
func readDeployment(r *field.Reader, content map[string]any, d *appsv1.Deployment) {
	spec, status := r.Map(content, "spec"), r.Map(content, "status")
	d.Generation = r.Int64(r.Map(content, "metadata"), "generation")
	d.Spec.Replicas = r.OptionalInt32(spec, "replicas")
	d.Spec.MinReadySeconds = r.Int32(spec, "minReadySeconds")
	d.Spec.Paused = r.Bool(spec, "paused")
	d.Status.ObservedGeneration = r.Int64(status, "observedGeneration")
	d.Status.Replicas = r.Int32(status, "replicas")
	d.Status.UpdatedReplicas = r.Int32(status, "updatedReplicas")
	d.Status.ReadyReplicas = r.Int32(status, "readyReplicas")
	d.Status.AvailableReplicas = r.Int32(status, "availableReplicas")

	// Only a condition that reports trouble bears on the verdict.
	for _, item := range r.List(status, "conditions") {
		c, _ := item.(map[string]any)
		kind := appsv1.DeploymentConditionType(r.String(c, "type"))
		if kind == appsv1.DeploymentReplicaFailure || kind == appsv1.DeploymentProgressing && !isProgress(r.String(c, "reason")) {
			d.Status.Conditions = append(d.Status.Conditions, appsv1.DeploymentCondition{
				Type:    kind,
				Status:  corev1.ConditionStatus(r.String(c, "status")),
				Reason:  r.String(c, "reason"),
				Message: r.String(c, "message"),
			})
		}
	}
}

func isProgress(reason string) bool {
	return reason != reasonDeadlineExceeded && reason != reasonReplicaSetRefused
}
