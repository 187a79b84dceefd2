package recreate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/object"
)

// checkClusterIPs makes sure that the addresses of the new Service are free, or are the old one's.
// A dry run finds any address free.
func (r *Recreator) checkClusterIPs(ctx context.Context) error {
	for _, ip := range clusterIPs(r.body) {
		if ip == "" || ip == "None" || slices.Contains(clusterIPs(r.old.Content), ip) {
			continue
		}
		if err := r.tryClusterIP(ctx, ip); err != nil {
			return fmt.Errorf("not recreated, since the new object could not be validated: %w", err)
		}
	}
	return ctx.Err()
}

// tryClusterIP allocates ip to a Service that selects nothing, and deletes that
// again. Its name is always the same, so that it is found even if the
// answer to the create is lost, or an earlier process was killed at this point.
func (r *Recreator) tryClusterIP(ctx context.Context, ip string) error {
	old := r.old.Object
	name := fmt.Sprintf("oarlock-ip-check-%.5x", sha256.Sum256([]byte(old.GetName()+"/"+ip)))
	trial := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"clusterIP": ip, "ports": []any{map[string]any{"port": int64(1)}}}}}
	trial.SetGroupVersionKind(r.Desired.GVK)
	trial.SetName(name)
	trial.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: old.GetName(), UID: old.GetUID()}})
	// A create that is cancelled could still arrive after the delete.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.AttemptTimeout)
	defer cancel()
	_, createErr := r.Server.Post(createCtx, trial.Object, r.Manager.Name, false)
	if apierrors.IsForbidden(createErr) {
		return createErr
	}

	var existed bool
	err := server.Persist(ctx, false, func(ctx context.Context) error {
		err := r.Server.Client.Delete(ctx, name, metav1.DeleteOptions{})
		if existed = err == nil; absence.Proven(err, name) {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("the Service %s, which checks that %s is free, may be left over: %w", name, ip, err)
	case existed && apierrors.IsInvalid(createErr):
		return refusal.Race(createErr) // a leftover held the address
	}
	return createErr
}

func clusterIPs(service map[string]any) []string {
	if ips, _, _ := unstructured.NestedStringSlice(service, "spec", "clusterIPs"); len(ips) > 0 {
		return ips
	}
	ip, _, _ := unstructured.NestedString(service, "spec", "clusterIP")
	return []string{ip}
}

// checkPodsCanFollow returns an error if the pods of old, which stay, could not be run by the StatefulSet body.
func checkPodsCanFollow(body map[string]any, old *plan.Live) error {
	before, after := asStatefulSet(old.Object), decodeStatefulSet(body)
	if !hasPods(before) {
		return nil
	}
	const advice = "; delete the set and its pods yourself, or scale it to 0 first"
	for _, template := range after.Spec.VolumeClaimTemplates {
		if !slices.ContainsFunc(before.Spec.VolumeClaimTemplates, func(old corev1.PersistentVolumeClaim) bool { return old.Name == template.Name }) {
			return fmt.Errorf("its running pods cannot get the new claim template %q"+advice, template.Name)
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(after.Spec.Selector)
	if err != nil || after.Spec.Selector == nil || equality.Semantic.DeepEqual(before.Spec.Selector, after.Spec.Selector) {
		return nil
	}
	// A pod of an earlier revision may have other labels than the template.
	updated := before.Status.ObservedGeneration == before.Generation && before.Status.UpdatedReplicas == before.Status.Replicas
	if !updated || !selector.Matches(labels.Set(before.Spec.Template.Labels)) {
		return errors.New("the new selector does not match its running pods, or they are not all updated" + advice)
	}
	return nil
}

// changesPods reports whether the old StatefulSet has pods, and the new one would be stored with another template for them.
func (r *Recreator) changesPods(ctx context.Context) (bool, error) {
	admitted, err := r.Admitted(ctx, r.old, r.body)
	if admitted == nil {
		return false, err
	}
	before := asStatefulSet(r.old.Object)
	return hasPods(before) && !equality.Semantic.DeepEqual(before.Spec.Template, decodeStatefulSet(admitted).Spec.Template), err
}

// warning says so if the new object is a StatefulSet whose existing claims do not follow its templates.
func (r *Recreator) warning() string {
	if !r.Desired.Is("StatefulSet.apps") || r.isCopy {
		return ""
	}
	switch change, err := CompareClaims(r.old, r.body); {
	case err != nil:
		return fmt.Sprintf("existing claims stay as they are, although %v", err)
	case len(change.Sizes) > 0:
		return "only new claims get the new size; resize the existing ones yourself"
	}
	return ""
}

func asStatefulSet(live object.Object) *appsv1.StatefulSet {
	set, _ := encode.Convert(live, new(appsv1.StatefulSet), nil) // the server has validated it
	return cmp.Or(set, new(appsv1.StatefulSet))
}

func decodeStatefulSet(body map[string]any) *appsv1.StatefulSet {
	set, _ := encode.Into(new(appsv1.StatefulSet), body) // a dry run refuses one that is malformed
	return set
}

func hasPods(set *appsv1.StatefulSet) bool {
	return set.Spec.Replicas == nil || *set.Spec.Replicas > 0 || set.Status.Replicas > 0
}
