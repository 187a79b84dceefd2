package rollout_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/rollout"
)

// viewOf strips the kind, as converting a typed object does.
func viewOf(t *testing.T, obj runtime.Object, revision int64) (string, bool, error) {
	u := toUnstructured(t, obj)
	viewer, err := rollout.StatusViewerFor(u.GroupVersionKind().GroupKind())
	require.NoError(t, err)
	delete(u.Object, "kind")
	delete(u.Object, "apiVersion")
	return viewer.Status(u, revision)
}

func TestViewerLines(t *testing.T) {
	const web = `Waiting for deployment "web" rollout to finish: `
	for _, c := range []struct {
		obj  runtime.Object
		line string
		done bool
	}{
		{deployment(3, 3, 3), `deployment "web" successfully rolled out`, true},
		{deployment(3, 3, 3, unobserved), "Waiting for deployment spec update to be observed...", false},
		{deployment(4, 1, 3), web + "1 out of 3 new replicas have been updated...", false},
		{deployment(4, 3, 3), web + "1 old replicas are pending termination...", false},
		{deployment(3, 3, 2), web + "2 of 3 updated replicas are available...", false},
		{deployment(5, 5, 5), web + "2 surplus pods still to be removed...", false},
		{daemonSet(2, 2, 2), `daemon set "web" successfully rolled out`, true},
		{daemonSet(2, 1, 2), `Waiting for daemon set "web" rollout to finish: 1 out of 2 new pods have been updated...`, false},
		{daemonSet(2, 2, 1), `Waiting for daemon set "web" rollout to finish: 1 of 2 updated pods are available...`, false},
		{statefulSet(3, 3, 3), "statefulset rolling update complete 3 pods at revision web-h2...", true},
		{statefulSet(3, 1, 3, partitionAt(2)), "partitioned roll out complete: 1 new pods have been updated...", true},
		{statefulSet(3, 1, 3, partitionAt(1)), "Waiting for partitioned roll out to finish: 1 out of 2 new pods have been updated...", false},
		{statefulSet(3, 1, 2), "Waiting for 1 pods to be ready...", false},
		{statefulSet(3, 1, 3), "waiting for statefulset rolling update to complete 1 pods at revision web-h2...", false},
		{statefulSet(3, 1, 3, onDelete), `Waiting for statefulset "web" rollout to finish: 2 old pods must be deleted by hand: the update strategy is OnDelete...`, false},
	} {
		line, done, err := viewOf(t, c.obj, 0)
		require.NoError(t, err)
		assert.Equal(t, c.line+"\n", line)
		assert.Equal(t, c.done, done, line)
	}
}

func TestViewerErrors(t *testing.T) {
	for _, c := range []struct {
		obj      runtime.Object
		revision int64
		is       error
		text     string
	}{
		{deployment(4, 1, 3, pastDeadline), 0, rollout.ErrFailed, `deployment "web" exceeded its progress deadline`},
		{deployment(3, 3, 3), 1, rollout.ErrFailed, "desired revision (1) is different from the running revision (2)"},
		{deployment(3, 3, 3, recreate), 3, rollout.ErrFailed, "desired revision (3) is different from the running revision (2)"},
		{deployment(3, 3, 3, deleting), 0, rollout.ErrDeleted, "demo/web"},
		{daemonSet(2, 2, 2), 1, errors.ErrUnsupported, "does not record its revision"},
		{statefulSet(3, 3, 3), 1, errors.ErrUnsupported, "does not record its revision"},
	} {
		_, done, err := viewOf(t, c.obj, c.revision)
		assert.ErrorIs(t, err, c.is)
		assert.ErrorContains(t, err, c.text)
		assert.False(t, done)
	}
	for _, obj := range []runtime.Unstructured{nil, (*unstructured.Unstructured)(nil), &unstructured.UnstructuredList{}, toUnstructured(t, daemonSet(1, 1, 1))} {
		_, _, err := new(rollout.DeploymentStatusViewer).Status(obj, 0)
		assert.Error(t, err)
	}
	_, _, err := viewOf(t, deployment(3, 3, 3), -1)
	assert.ErrorContains(t, err, "negative")
}

func TestViewerWaitsForARevisionThatIsStillToCome(t *testing.T) {
	for _, d := range []*appsv1.Deployment{deployment(3, 3, 3, unobserved), deployment(3, 0, 3, recreate)} {
		_, done, err := viewOf(t, d, 3)
		require.NoError(t, err)
		assert.False(t, done)
	}
	_, done, err := viewOf(t, deployment(3, 3, 3), 2)
	require.NoError(t, err)
	assert.True(t, done)
}

func TestStatusViewerFor(t *testing.T) {
	for kind, want := range map[string]rollout.StatusViewer{
		"Deployment.apps": &rollout.DeploymentStatusViewer{}, "Deployment.extensions": &rollout.DeploymentStatusViewer{},
		"DaemonSet.apps": &rollout.DaemonSetStatusViewer{}, "DaemonSet.extensions": &rollout.DaemonSetStatusViewer{},
		"StatefulSet.apps": &rollout.StatefulSetStatusViewer{},
	} {
		got, err := rollout.StatusViewerFor(schema.ParseGroupKind(kind))
		require.NoError(t, err)
		assert.IsType(t, want, got)
	}
	for _, kind := range []string{"StatefulSet.extensions", "Deployment.example.com", "Job.batch", ""} {
		_, err := rollout.StatusViewerFor(schema.ParseGroupKind(kind))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}
