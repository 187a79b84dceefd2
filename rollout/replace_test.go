package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

// withPods returns set and a pod for each word of states. A word is "-" for no pod, or else "old" or "new" and any traits after colons.
func withPods(set *appsv1.StatefulSet, states string) []runtime.Object {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	traits := map[string]func(*corev1.Pod){
		"old": ready, "new": ready, "terminating": terminating,
		"unready": func(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionFalse },
		"broken":  func(p *corev1.Pod) { p.Status.Conditions = nil; badImage(p) },
		"failed":  func(p *corev1.Pod) { p.Status.Conditions, p.Status.Phase = nil, corev1.PodFailed },
		"lately":  func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = metav1.Now() },
		"booting": func(p *corev1.Pod) { // five minutes into an allowance of ten
			p.Spec.Containers[0].StartupProbe = &corev1.Probe{FailureThreshold: 60, PeriodSeconds: 10}
			p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-5 * time.Minute))
		},
		"sidecar": func(p *corev1.Pod) { // that works
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Ready: true, State: running})
		},
		"replaying": func(p *corev1.Pod) {
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{State: running})
		},
		"restoring": func(p *corev1.Pod) {
			p.Status.Phase, p.Status.InitContainerStatuses = corev1.PodPending, []corev1.ContainerStatus{{State: running}}
		},
		"pending": func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending },
		"trial":   func(p *corev1.Pod) { p.Labels[appsv1.StatefulSetRevisionLabel] = "web-between" },
		"never":   func(p *corev1.Pod) { p.Status.StartTime = &p.Status.Conditions[0].LastTransitionTime },
		"once": func(p *corev1.Pod) {
			p.Status.StartTime = new(metav1.NewTime(p.Status.Conditions[0].LastTransitionTime.Add(-time.Hour)))
		},
		"long": func(p *corev1.Pod) {
			p.Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		},
		"overdue": func(p *corev1.Pod) { p.Spec.Containers[0].StartupProbe.FailureThreshold = 6 },
		"foreign": func(p *corev1.Pod) { p.OwnerReferences[0].UID = "other" },
		"primary": func(p *corev1.Pod) { p.Labels["role"] = "primary" },
	}
	objs := []runtime.Object{set}
	for i, state := range strings.Fields(states) {
		if words := strings.Split(state, ":"); state != "-" {
			p := pod(set, fmt.Sprint("web-", i), map[string]string{"old": "web-h1", "new": "web-h2"}[words[0]])
			for _, word := range words {
				traits[word](p)
			}
			objs = append(objs, p)
		}
	}
	return objs
}

func ExampleReplaceNext() {
	web := statefulSet(3, 0, 3, onDelete)
	client := fake.NewClientset(withPods(web, "old old old:primary")...)

	result, err := rollout.ReplaceNext(context.Background(), client, web, rollout.ReplaceOptions{
		Order: func(a, b *corev1.Pod) int { return strings.Compare(a.Labels["role"], b.Labels["role"]) }, // the primary goes last
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status)
	// Output: Progressing: replacing pod web-1
}

// removals describes the evictions and deletes that c has got, and checks that each names a UID.
func removals(t *testing.T, c *fake.Clientset) (all string) {
	for _, action := range c.Actions() {
		switch action := action.(type) {
		case clienttesting.CreateActionImpl:
			eviction := action.Object.(*policyv1.Eviction)
			assert.EqualValues(t, "uid-"+eviction.Name, *eviction.DeleteOptions.Preconditions.UID)
			all += "evict " + eviction.Name
		case clienttesting.DeleteActionImpl:
			assert.EqualValues(t, "uid-"+action.Name, *action.DeleteOptions.Preconditions.UID)
			all += "delete " + action.Name
		}
	}
	return all
}

func TestReplaceNextChoosesAPodOrSaysWhatItWaitsFor(t *testing.T) {
	type edits = []func(*appsv1.StatefulSet)
	slow := func(s *appsv1.StatefulSet) { s.Spec.MinReadySeconds = 600 }
	fromOne := func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }
	newer := func(s *appsv1.StatefulSet) { s.Generation++ }
	noPartition := func(s *appsv1.StatefulSet) { s.Spec.UpdateStrategy.Type, s.Status.CurrentReplicas = "RollingUpdate", 3 }
	for _, tc := range []struct {
		edits            edits
		pods             string
		removal, message string
		retries          bool
	}{
		{edits: edits{onDelete}, pods: "old old old", removal: "evict web-2"},
		{edits: edits{onDelete}, pods: "old new new", removal: "evict web-0"},
		{edits: edits{onDelete, fromOne}, pods: "- old old old", removal: "evict web-3"},
		{edits: edits{onDelete}, pods: "new new new", message: "0 of 3 pods are updated"},
		{edits: edits{onDelete}, pods: "old old -", message: "web-2 to be created"},
		{edits: edits{onDelete}, pods: "old old old:foreign", message: "web-2 to be created"},
		{edits: edits{onDelete}, pods: "old old old:terminating", message: "web-2 to terminate"},
		{edits: edits{onDelete}, pods: "old:failed old old", message: "web-0 to terminate"},
		{edits: edits{onDelete}, pods: "old old new:broken", message: "web-2 to be ready: container"},
		{edits: edits{onDelete}, pods: "old old old old", message: "surplus pod web-3"},
		{edits: edits{onDelete, slow}, pods: "old old new:lately", message: "minReadySeconds", retries: true},
		{edits: edits{onDelete, newer}, pods: "old old old", message: "not yet seen"},
		{edits: edits{onDelete, addedTemplate}, pods: "old old old", message: "lowest ordinal first"},

		{edits: edits{onDelete}, pods: "old old:broken old:broken", removal: "delete web-1"},
		{edits: edits{onDelete}, pods: "old:unready old old", removal: "delete web-0"},
		{edits: edits{onDelete}, pods: "old:unready:lately old old", message: "web-0 to be ready", retries: true},
		{edits: edits{onDelete}, pods: "old:broken old old:terminating", message: "web-2 to terminate"},
		{edits: edits{onDelete}, pods: "- old:broken old", message: "web-0 to be created"},
		{edits: edits{onDelete}, pods: "new:broken old:broken old", message: "web-0 to be ready", retries: true},
		{edits: edits{onDelete}, pods: "new:unready:lately old:broken old:broken", message: "web-0 to be ready", retries: true},
		{edits: edits{onDelete}, pods: "new:unready old:broken old:broken", removal: "delete web-1"},
		{edits: edits{onDelete}, pods: "new:unready old:broken:sidecar old", message: "web-0 to be ready", retries: true},
		{edits: edits{onDelete}, pods: "new:unready old:unready old", message: "web-0 to be ready", retries: true},

		{pods: "old old old", message: "0 of 3 pods are updated"},
		{pods: "old old old:broken", removal: "delete web-2"},
		{pods: "old:unready:booting old old", message: "web-0 to be ready", retries: true},
		{pods: "old:unready:booting:overdue old old", removal: "delete web-0"},
		{pods: "old:broken - -", removal: "delete web-0"},
		{edits: edits{partitionAt(2)}, pods: "old old:broken old", message: "0 of 1 pods are updated"},
		{edits: edits{partitionAt(2)}, pods: "old old:broken old:broken", removal: "delete web-2"},
		{edits: edits{partitionAt(1), fromOne}, pods: "- old:broken old old", message: "0 of 2 pods are updated"},
		{edits: edits{noPartition}, pods: "old:broken old old", message: "would come back at its old revision"},
		{edits: edits{noPartition}, pods: "old old old:broken", removal: "delete web-2"},
	} {
		set := statefulSet(3, 0, 2, tc.edits...)
		c, asked := fake.NewClientset(withPods(set, tc.pods)...), false
		result, err := rollout.ReplaceNext(t.Context(), c, set, rollout.ReplaceOptions{Allow: func(context.Context, *corev1.Pod) error { asked = true; return nil }})
		require.NoError(t, err, tc.pods)
		assert.Equal(t, tc.removal, removals(t, c), tc.pods)
		assert.Equal(t, tc.removal != "", result.Pod != nil, tc.pods)
		assert.Equal(t, tc.removal != "" && !strings.Contains(tc.pods, "broken"), asked, tc.pods)
		assert.Equal(t, rollout.Progressing, result.Status.Phase, tc.pods)
		assert.Contains(t, result.Status.Message, tc.message, tc.pods)
		assert.Equal(t, tc.retries, result.RetryAfter > 0, tc.pods)
	}
}

func TestAnUnreadyPodGoesUnaskedOnlyOnProof(t *testing.T) {
	const (
		idle      = "goes, and Allow is not asked"
		notAtRisk = "goes unless Allow refuses"
		inDoubt   = "goes only if Allow agrees"
	)
	for pods, want := range map[string]string{
		"old old old:broken":               idle,
		"old old old:unready:long:pending": idle,

		"old old old:broken:sidecar":                     notAtRisk,
		"old old old:unready:long:replaying:trial:never": notAtRisk,

		"old old old:unready:long:replaying:once":                   inDoubt,
		"old old old:unready:long:restoring:never":                  inDoubt,
		"old old old:broken:replaying":                              inDoubt,
		"new new old:unready:long:replaying:never":                  inDoubt, // its revision is the current one
		"old old old:unready:long:replaying:trial:once":             inDoubt,
		"old old:trial old:unready:long:replaying:trial:never":      inDoubt,
		"old:unready:long:replaying:trial:never old:unready:long -": inDoubt, // no pod serves
	} {
		goes := func(allow func(context.Context, *corev1.Pod) error) (bool, string) {
			set := statefulSet(3, 0, 2)
			c := fake.NewClientset(withPods(set, pods)...)
			result, err := rollout.ReplaceNext(t.Context(), c, set, rollout.ReplaceOptions{Allow: allow})
			require.NoError(t, err)
			assert.Equal(t, result.Pod == nil, result.RetryAfter > 0, pods)
			return removals(t, c) != "", result.Status.Message
		}
		agreed, _ := goes(func(context.Context, *corev1.Pod) error { return nil })
		refused, _ := goes(func(context.Context, *corev1.Pod) error { return errors.New("no") })
		unasked, message := goes(nil)
		assert.Equal(t, []bool{true, want == idle, want != inDoubt}, []bool{agreed, refused, unasked}, "%s %s", pods, want)
		assert.Equal(t, want == inDoubt, strings.Contains(message, "may be recovering: if it is not, delete it"), pods)
	}
}

func addedTemplate(s *appsv1.StatefulSet) {
	s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "logs"}}}
}

func TestReplaceNextLooksAgainAfterAllow(t *testing.T) {
	for name, states := range map[string]string{"another pod goes down": "old:unready:lately old old", "the pod is updated": "old old new", "it breaks": "old old old:broken"} {
		set := statefulSet(3, 0, 3, onDelete)
		c := fake.NewClientset(withPods(set, "old old old")...)
		result, err := rollout.ReplaceNext(t.Context(), c, set, rollout.ReplaceOptions{Allow: func(context.Context, *corev1.Pod) (err error) {
			for _, p := range withPods(set, states)[1:] {
				err = errors.Join(err, c.Tracker().Update(corev1.SchemeGroupVersion.WithResource("pods"), p, ns))
			}
			return err
		}})
		require.NoError(t, err)
		assert.Equal(t, rollout.ReasonUpdating, result.Status.Reason, name)
		assert.Empty(t, removals(t, c), name)
	}
}

func TestReplaceNextTellsABudgetFromAnError(t *testing.T) {
	budget := apierrors.NewTooManyRequests("no", 0)
	budget.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "needs 3\nhealthy pods"}}
	set := statefulSet(3, 0, 3, onDelete)
	try := func(answer error) (rollout.ReplaceResult, error) {
		c := fake.NewClientset(withPods(set, "old old old")...)
		c.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, answer })
		return rollout.ReplaceNext(t.Context(), c, set, rollout.ReplaceOptions{})
	}
	result, err := try(budget)
	require.NoError(t, err)
	assert.Equal(t, rollout.ReplaceResult{RetryAfter: 10 * time.Second, Status: rollout.Status{
		Phase: rollout.Progressing, Reason: "DisruptionBudget", Message: "pod web-2 may not be evicted yet: needs 3 healthy pods", Desired: 3, Available: 3,
	}}, result)

	for _, answer := range []error{apierrors.NewTooManyRequests("busy", 1), apierrors.NewInternalError(errors.New("two budgets")), forbidden()} {
		_, err = try(answer)
		assert.ErrorIs(t, err, answer)
		assert.ErrorContains(t, err, "StatefulSet demo/web")
	}
}

func TestReplaceNextOnOtherSets(t *testing.T) {
	live := statefulSet(3, 0, 3, onDelete)
	c := fake.NewClientset(withPods(live, "old old old")...)
	try := func(set *appsv1.StatefulSet) (rollout.Status, error) {
		result, err := rollout.ReplaceNext(t.Context(), c, set, rollout.ReplaceOptions{})
		return result.Status, err
	}
	status, err := try(statefulSet(3, 3, 3, onDelete))
	assert.True(t, err == nil && status.Done())
	assert.Empty(t, c.Actions(), "a complete set costs no request")

	status, err = try(statefulSet(3, 0, 3, onDelete, func(s *appsv1.StatefulSet) { s.Generation-- }))
	assert.NoError(t, err)
	assert.Equal(t, rollout.ReasonNotObserved, status.Reason)
	_, err = try(statefulSet(3, 0, 3, func(s *appsv1.StatefulSet) { s.UID = "earlier" }))
	assert.ErrorIs(t, err, rollout.ErrDeleted)
	_, err = try(nil)
	assert.Error(t, err)
	_, err = rollout.ReplaceNext(t.Context(), nil, live, rollout.ReplaceOptions{})
	assert.Error(t, err)

	live.DeletionTimestamp = new(metav1.Now())
	require.NoError(t, c.Tracker().Update(appsv1.SchemeGroupVersion.WithResource("statefulsets"), live, ns))
	status, err = try(statefulSet(3, 0, 3, onDelete))
	assert.NoError(t, err)
	assert.Equal(t, rollout.Terminating, status.Phase)
	assert.Empty(t, removals(t, c))
}

func TestExplainNamesAStatefulSetThatNeedsAPerson(t *testing.T) {
	parallel := func(s *appsv1.StatefulSet) { s.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
	for _, tc := range []struct {
		set           *appsv1.StatefulSet
		pods, reasons string
	}{
		{statefulSet(3, 3, 3, addedTemplate), "new new new", "ClaimTemplateAdded"},
		{statefulSet(2, 0, 2, addedTemplate), "old old -", "ClaimTemplateAdded"},
		{statefulSet(3, 3, 3), "new new new", ""},
		{statefulSet(3, 0, 2, parallel), "old old old:broken", "StuckOnOldRevision"},
		{statefulSet(3, 1, 1, parallel), "old old:broken new:broken", "ImagePull"},
		{statefulSet(3, 0, 1, parallel), "old old:broken old:terminating", "PodTerminating"},
	} {
		var reasons []string
		for _, cause := range explain(t, withPods(tc.set, tc.pods)...).Causes {
			reasons = append(reasons, cause.Reason)
		}
		assert.Equal(t, tc.reasons, strings.Join(reasons, " "), tc.pods)
	}
}
