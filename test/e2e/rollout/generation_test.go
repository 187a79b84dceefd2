package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/rollout"
)

func TestAnUpdatedBudgetIsCompleteOnceItsControllerHasSeenIt(t *testing.T) {
	t.Parallel()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selecting("web"), MinAvailable: new(intstr.FromInt32(1))},
	}
	replay(t, write(t, budget), func(event watch.Event) bool {
		seen := typedLike(t, budget, event.Object.(runtime.Unstructured).UnstructuredContent())
		return seen.(*policyv1.PodDisruptionBudget).Status.ObservedGeneration == 1
	})

	budget.Spec.MinAvailable = new(intstr.FromInt32(2))
	written := write(t, budget)
	status, err := rollout.StatusOf(written)
	require.NoError(t, err)
	assert.Equal(t, rollout.ReasonNotObserved, status.Reason)
	mustWait(t, written, rollout.WaitOptions{})
	assert.EqualValues(t, 2, reread(t, budget).(*policyv1.PodDisruptionBudget).Status.DesiredHealthy)
}
