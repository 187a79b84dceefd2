package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
)

func TestDeleteIfHasLabels(t *testing.T) {
	terminating := configMap()
	terminating.DeletionTimestamp = new(metav1.Now())
	for name, tc := range map[string]struct {
		live   []runtime.Object
		labels labels.Set
		want   apply.Action
		verbs  []string
	}{
		"ours":                {[]runtime.Object{configMap()}, mine, apply.Deleted, []string{"get", "delete"}},
		"another value":       {[]runtime.Object{configMap()}, labels.Set{"owner": "them"}, apply.Skipped, []string{"get"}},
		"missing empty label": {[]runtime.Object{configMap()}, labels.Set{"flag": ""}, apply.Skipped, []string{"get"}},
		"invalid label":       {[]runtime.Object{configMap()}, labels.Set{"a b": "c,d"}, apply.Skipped, []string{"get"}},
		"absent":              {nil, mine, apply.Absent, []string{"get"}},
		"terminating":         {[]runtime.Object{terminating}, mine, apply.Deleted, []string{"get"}},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(tc.live...)
			result, err := apply.DeleteIfHasLabels(t.Context(), client.CoreV1().ConfigMaps("ns"), "app", tc.labels, apply.DeleteOptions{})
			require.NoError(t, err)
			assert.Equal(t, tc.want, result.Action)
			assert.Equal(t, tc.verbs, verbs(client))
		})
	}
}

func TestDeleteSendsPreconditionsAndBackgroundPropagation(t *testing.T) {
	live := configMap()
	live.UID, live.ResourceVersion = "u", "7"
	client := fake.NewClientset(live)
	_, err := apply.DeleteIfHasLabels(t.Context(), client.CoreV1().ConfigMaps("ns"), "app", mine, apply.DeleteOptions{GracePeriodSeconds: new(int64(3)), DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, metav1.DeleteOptions{
		Preconditions:      &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
		GracePeriodSeconds: new(int64(3)),
		DryRun:             []string{metav1.DryRunAll},
	}, client.Actions()[1].(clienttesting.DeleteAction).GetDeleteOptions())
}

func TestDeleteReadsTheLabelsAgainAfterAConflict(t *testing.T) {
	client := fake.NewClientset(configMap())
	client.PrependReactor("delete", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		relabelled := configMap()
		relabelled.Labels = nil
		require.NoError(t, client.Tracker().Update(action.GetResource(), relabelled, "ns"))
		return true, nil, conflict()
	})
	result, err := apply.DeleteIfHasLabels(t.Context(), client.CoreV1().ConfigMaps("ns"), "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, apply.Skipped, result.Action)
}

func TestDeleteRefusals(t *testing.T) {
	client := fake.NewClientset(configMap())
	remove := func(name string, ls labels.Set, opts apply.DeleteOptions) error {
		_, err := apply.DeleteIfHasLabels(t.Context(), client.CoreV1().ConfigMaps("ns"), name, ls, opts)
		return err
	}
	assert.ErrorContains(t, remove("", mine, apply.DeleteOptions{}), "the name is empty")
	assert.ErrorContains(t, remove("app", nil, apply.DeleteOptions{}), "the label set is empty")
	assert.ErrorContains(t, remove("app", mine, apply.DeleteOptions{Propagation: "background"}), `propagation "background"`)
	assert.ErrorContains(t, remove("app", mine, apply.DeleteOptions{GracePeriodSeconds: new(int64(-1))}), "negative")
	assert.Empty(t, verbs(client))

	failing(client, "delete", apierrors.NewForbidden(corev1.Resource("configmaps"), "app", nil))
	err := remove("app", mine, apply.DeleteOptions{})
	assert.True(t, apierrors.IsForbidden(err))
	assert.ErrorContains(t, err, "delete ConfigMap ns/app: ")
}
