package rollout_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

// withHistory gives each workload at revision 2, followed by its revisions.
func withHistory() map[string][]runtime.Object {
	web, stateful, daemons := deployment(3, 3, 3), statefulSet(3, 3, 3), daemonSet(1, 1, 1)
	namesake := deployment(0, 0, 0, func(d *appsv1.Deployment) { d.UID = "earlier" })
	return map[string][]runtime.Object{
		"Deployment":  {web, replicaSet(web, 2), replicaSet(web, 1), replicaSet(namesake, 7)},
		"StatefulSet": {stateful, controllerRevision(stateful, 2), controllerRevision(stateful, 1), controllerRevision(daemons, 7)},
		"DaemonSet":   {daemons, controllerRevision(daemons, 2), controllerRevision(daemons, 1), controllerRevision(stateful, 7)},
	}
}

func templateOf(obj runtime.Object) corev1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *appsv1.StatefulSet:
		return obj.Spec.Template
	case *appsv1.DaemonSet:
		return obj.Spec.Template
	}
	return obj.(*appsv1.Deployment).Spec.Template
}

func patches(c *fake.Clientset) []clienttesting.PatchActionImpl {
	var all []clienttesting.PatchActionImpl
	for _, action := range c.Actions() {
		if patch, ok := action.(clienttesting.PatchActionImpl); ok {
			all = append(all, patch)
		}
	}
	return all
}

func TestHistoryAndUndo(t *testing.T) {
	for kind, objs := range withHistory() {
		t.Run(kind, func(t *testing.T) {
			c, obj := fake.NewClientset(objs...), objs[0]
			history, err := rollout.History(t.Context(), c, toUnstructured(t, obj))
			require.NoError(t, err)
			assert.Equal(t, []rollout.Revision{
				{Number: 1, Name: "web-h1", Template: template("app:1")},
				{Number: 2, Name: "web-h2", Template: template("app:2"), Current: true},
			}, history)

			same, err := rollout.Undo(t.Context(), c, obj, rollout.UndoOptions{ToRevision: 2})
			require.NoError(t, err)
			assert.False(t, same.Changed)
			_, err = rollout.Undo(t.Context(), c, obj, rollout.UndoOptions{ToRevision: 7})
			assert.ErrorIs(t, err, rollout.ErrNoRevision)
			assert.Empty(t, patches(c))

			undone, err := rollout.Undo(t.Context(), c, obj, rollout.UndoOptions{})
			require.NoError(t, err)
			assert.True(t, undone.Changed)
			assert.Equal(t, template("app:1"), templateOf(undone.Object))
			assert.Equal(t, template("app:2"), templateOf(obj), "the caller's object")
			assert.Equal(t, "oarlock-undo", patches(c)[0].PatchOptions.FieldManager)
		})
	}
}

func TestUndoRestoresAnnotationsButNotBookkeeping(t *testing.T) {
	web := deployment(3, 3, 3, func(d *appsv1.Deployment) { d.Annotations["added"] = "later" })
	first := replicaSet(web, 1)
	first.Annotations["kubernetes.io/change-cause"], first.Annotations["deployment.kubernetes.io/max-replicas"] = "first\x1b", "4"
	c := fake.NewClientset(web, first, replicaSet(web, 2))
	history, err := rollout.History(t.Context(), c, web)
	require.NoError(t, err)
	assert.Equal(t, `first\x1b`, history[0].ChangeCause)

	undone, err := rollout.Undo(t.Context(), c, web, rollout.UndoOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"deployment.kubernetes.io/revision": "2", "kubernetes.io/change-cause": "first\x1b"}, undone.Object.GetAnnotations())
}

func TestUndoGoesBackOneStepWhileTheControllerIsBehind(t *testing.T) {
	web := deployment(3, 3, 3, unobserved, func(d *appsv1.Deployment) { d.Spec.Template = template("app:3") })
	undone, err := rollout.Undo(t.Context(), fake.NewClientset(web, replicaSet(web, 1), replicaSet(web, 2)), web, rollout.UndoOptions{})
	require.NoError(t, err)
	assert.Equal(t, template("app:2"), templateOf(undone.Object))
}

func TestUndoAllowsForDefaultsThatARevisionLacks(t *testing.T) {
	set := statefulSet(3, 3, 3, func(s *appsv1.StatefulSet) { s.Spec.Template.Spec.DNSPolicy = corev1.DNSClusterFirst })
	undone, err := rollout.Undo(t.Context(), fake.NewClientset(set, controllerRevision(set, 1), controllerRevision(set, 2)), set, rollout.UndoOptions{})
	require.NoError(t, err)
	assert.Equal(t, template("app:1"), templateOf(undone.Object))
}

func TestUndoNeverWritesAnEmptyTemplate(t *testing.T) {
	set := daemonSet(1, 1, 1)
	for _, data := range []string{"", "{}", `{"spec":{"template":{}}}`, `{"spec":{"template":7}}`} {
		broken := controllerRevision(set, 1)
		broken.Data.Raw = []byte(data)
		c := fake.NewSimpleClientset(set, broken) // NewClientset would refuse the data
		_, err := rollout.Undo(t.Context(), c, set, rollout.UndoOptions{})
		assert.Error(t, err, data)
		assert.Empty(t, patches(c))
	}
}

func TestEveryRestartChangesTheTemplate(t *testing.T) {
	for kind, objs := range withHistory() {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := fake.NewClientset(objs...)
				for _, want := range []string{"2000-01-01T00:00:00Z", "2000-01-01T00:00:00.000000001Z", "2000-01-01T00:00:00.000000002Z"} {
					restarted, err := rollout.Restart(t.Context(), c, objs[0], rollout.ChangeOptions{})
					require.NoError(t, err)
					assert.Equal(t, map[string]string{"kubectl.kubernetes.io/restartedAt": want}, templateOf(restarted.Object).Annotations)
				}
			})
		})
	}
}

func TestPauseAndResume(t *testing.T) {
	web := deployment(3, 3, 3, func(d *appsv1.Deployment) { d.UID, d.Generation = "", 0 })
	c := fake.NewClientset(web, replicaSet(web, 1))
	for _, want := range []bool{true, false} {
		got, err := rollout.Pause(t.Context(), c, web, rollout.ChangeOptions{})
		require.NoError(t, err)
		assert.True(t, got.Object.(*appsv1.Deployment).Spec.Paused)
		assert.Equal(t, want, got.Changed)
	}
	_, err := rollout.Restart(t.Context(), c, web, rollout.ChangeOptions{})
	assert.EqualError(t, err, "restart Deployment demo/web: it is paused: resume it first")
	_, err = rollout.Undo(t.Context(), c, web, rollout.UndoOptions{})
	assert.ErrorContains(t, err, "paused")
	for _, want := range []bool{true, false} {
		got, err := rollout.Resume(t.Context(), c, web, rollout.ChangeOptions{FieldManager: "me", DryRun: true})
		require.NoError(t, err)
		assert.False(t, got.Object.(*appsv1.Deployment).Spec.Paused)
		assert.Equal(t, want, got.Changed)
	}
	require.Len(t, patches(c), 2)
	assert.Equal(t, "me", patches(c)[1].PatchOptions.FieldManager)
	assert.Equal(t, []string{"All"}, patches(c)[1].PatchOptions.DryRun)
}

func TestAnInvalidChangeIsNotRetried(t *testing.T) {
	c := fake.NewClientset(deployment(3, 3, 3))
	failWith(c, "patch", "*", apierrors.NewInvalid(schema.GroupKind{}, "web", nil))
	_, err := rollout.Pause(t.Context(), c, deployment(3, 3, 3), rollout.ChangeOptions{})
	assert.True(t, apierrors.IsInvalid(err), err)
	assert.Len(t, patches(c), 1)
}

func TestChangesRefuseTheWrongObject(t *testing.T) {
	c := fake.NewClientset(deployment(3, 3, 3), deployment(3, 3, 3, named("leaving"), deleting), daemonSet(1, 1, 1))
	for _, obj := range []runtime.Object{
		deployment(0, 0, 0, named("absent")), deployment(0, 0, 0, named("leaving")),
		deployment(0, 0, 0, func(d *appsv1.Deployment) { d.UID = "earlier" }),
	} {
		_, err := rollout.Restart(t.Context(), c, obj, rollout.ChangeOptions{})
		assert.ErrorIs(t, err, rollout.ErrDeleted)
	}
	for _, obj := range []runtime.Object{nil, (*appsv1.Deployment)(nil), &appsv1.Deployment{}, &appsv1.DeploymentList{}, job(), deployment(0, 0, 0)} {
		_, err := rollout.Undo(t.Context(), c, obj, rollout.UndoOptions{})
		assert.Error(t, err)
	}
	_, err := rollout.Pause(t.Context(), c, daemonSet(1, 1, 1), rollout.ChangeOptions{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = rollout.History(t.Context(), nil, daemonSet(1, 1, 1))
	assert.ErrorContains(t, err, "client is nil")
	assert.Empty(t, patches(c))
}
