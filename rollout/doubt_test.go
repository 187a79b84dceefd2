package rollout_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/rollout"
)

// putAfter plays a controller that writes obj after d.
func putAfter(t *testing.T, d time.Duration, c *dynamicfake.FakeDynamicClient, obj runtime.Object) {
	time.AfterFunc(d, func() { assert.NoError(t, c.Tracker().Update(resourceOf(t, obj), toUnstructured(t, obj), ns)) })
}

func TestWaitAllEndsOnlyWhenAllAreCompleteTogether(t *testing.T) {
	for name, slow := range map[string][2]runtime.Object{
		"of one kind":  {deployment(4, 1, 3, named("slow")), deployment(3, 3, 3, named("slow"))},
		"of two kinds": {daemonSet(1, 0, 0), daemonSet(1, 1, 1)},
	} {
		web := deployment(3, 3, 3)
		start := func(t *testing.T) *dynamicfake.FakeDynamicClient {
			c := newDynamic(web, slow[0])
			putAfter(t, 10*time.Second, c, slow[1])
			return c
		}
		bubble(t, name+", one loses a pod", func(t *testing.T) {
			c := start(t)
			putAfter(t, 5*time.Second, c, deployment(3, 3, 2))
			report, err := waitAll(t, c, rollout.WaitAllOptions{}, web, slow[0])
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, []string{"web Unavailable"}, outstanding(report))
		})
		bubble(t, name+", they take turns", func(t *testing.T) {
			c, began := start(t), time.Now()
			putAfter(t, 5*time.Second, c, deployment(3, 3, 2))
			putAfter(t, 15*time.Second, c, slow[0])
			putAfter(t, 20*time.Second, c, web)
			putAfter(t, 25*time.Second, c, slow[1])
			_, err := waitAll(t, c, rollout.WaitAllOptions{}, web, slow[0])
			assert.NoError(t, err)
			assert.Equal(t, 25*time.Second, time.Since(began))
		})
		bubble(t, name+", one is deleted", func(t *testing.T) {
			c := start(t)
			time.AfterFunc(5*time.Second, func() { assert.NoError(t, c.Tracker().Delete(resourceOf(t, web), ns, web.Name)) })
			_, err := waitAll(t, c, rollout.WaitAllOptions{}, web, slow[0])
			assert.ErrorIs(t, err, rollout.ErrDeleted)
		})
	}
	bubble(t, "a Job that has succeeded may go", func(t *testing.T) {
		c := newDynamic(job(batchv1.JobComplete), daemonSet(1, 0, 0))
		time.AfterFunc(5*time.Second, func() { assert.NoError(t, c.Tracker().Delete(resourceOf(t, job()), ns, job().Name)) })
		putAfter(t, 10*time.Second, c, daemonSet(1, 1, 1))
		_, err := waitAll(t, c, rollout.WaitAllOptions{}, job(), daemonSet(1, 0, 0))
		assert.NoError(t, err)
	})
	bubble(t, "one cannot be read again", func(t *testing.T) {
		c := newDynamic(deployment(3, 3, 3), daemonSet(1, 0, 0))
		listed := false
		c.PrependReactor("list", "deployments", func(clienttesting.Action) (bool, runtime.Object, error) {
			defer func() { listed = true }()
			return listed, nil, syscall.ECONNREFUSED
		})
		putAfter(t, 10*time.Second, c, daemonSet(1, 1, 1))
		report, err := waitAll(t, c, rollout.WaitAllOptions{}, deployment(3, 3, 3), daemonSet(1, 0, 0))
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.Equal(t, []string{"web Checking"}, outstanding(report))
	})
	bubble(t, "a set that is complete is read once", func(t *testing.T) {
		c := newDynamic(deployment(3, 3, 3), daemonSet(1, 1, 1))
		_, err := waitAll(t, c, rollout.WaitAllOptions{}, deployment(3, 3, 3), daemonSet(1, 1, 1))
		assert.NoError(t, err)
		assert.Len(t, c.Actions(), 2)
	})
}

func TestWaitReplaysTheEndOfAJobThatHasGone(t *testing.T) {
	endingAs := func(conditions ...batchv1.JobConditionType) func(*watch.RaceFreeFakeWatcher) {
		return func(w *watch.RaceFreeFakeWatcher) {
			w.Modify(expiring(job()))
			w.Delete(expiring(job(conditions...)))
		}
	}
	for name, c := range map[string]struct {
		history func(*watch.RaceFreeFakeWatcher)
		err     error
		reason  string
	}{
		"it succeeded":   {endingAs(batchv1.JobComplete), nil, "Succeeded"},
		"it failed":      {endingAs(batchv1.JobFailed), rollout.ErrFailed, "JobFailed"},
		"it was running": {endingAs(), rollout.ErrDeleted, "Deleted"},
		"too long ago":   {func(w *watch.RaceFreeFakeWatcher) { w.Error(&apierrors.NewResourceExpired("too old").ErrStatus) }, rollout.ErrDeleted, "Vanished"},
		"never there":    {func(*watch.RaceFreeFakeWatcher) {}, rollout.ErrDeleted, "Vanished"},
	} {
		bubble(t, name, func(t *testing.T) {
			client, written, broken := fake.NewClientset(), expiring(job()), false
			written.ResourceVersion = "7"
			client.PrependWatchReactor("jobs", func(action clienttesting.Action) (bool, watch.Interface, error) {
				assert.Equal(t, "7", action.(clienttesting.WatchAction).GetWatchRestrictions().ResourceVersion)
				w := watch.NewRaceFreeFake()
				if broken = !broken; broken { // the first attempt
					w.Stop()
				} else {
					c.history(w)
				}
				return true, w, nil
			})
			w := startWait(t, client.BatchV1().Jobs(ns), written, rollout.WaitOptions{}).end()
			assert.ErrorIs(t, w.err, c.err)
			assert.Equal(t, []string{c.reason}, w.reasons())
		})
	}
}

func widgetCRD(version, column string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "widgets.example.com"},
		"spec": map[string]any{"versions": []any{
			map[string]any{"name": version, "additionalPrinterColumns": []any{map[string]any{"jsonPath": column}}},
		}},
	}}
}

func TestWaitAllWaitsForAStatusThatTheCRDPrints(t *testing.T) {
	printing, idle := widgetCRD("v1", ".status.phase"), newWidget()
	idle.Object["status"] = map[string]any{"replicas": int64(0)}
	idle.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "operator", Subresource: "status"}})
	for name, c := range map[string]struct {
		crd, widget *unstructured.Unstructured
		optional    []schema.GroupKind
		getErr      error
		want        string
	}{
		"a column":                 {printing, newWidget(), nil, nil, "no controller has written a status"},
		"another kind is exempt":   {printing, newWidget(), []schema.GroupKind{{Group: "other.example", Kind: "Widget"}}, nil, "no controller has written a status"},
		"the server is busy":       {printing, newWidget(), nil, apierrors.NewServiceUnavailable("busy"), "last error: busy"},
		"the kind is exempt":       {printing, newWidget(), []schema.GroupKind{widgetKind().GroupKind()}, nil, ""},
		"the CRD may not be read":  {printing, newWidget(), nil, forbidden(), ""},
		"a controller wrote zeros": {printing, idle, nil, nil, ""},
		"a column from elsewhere":  {widgetCRD("v1", ".statusPage"), newWidget(), nil, nil, ""},
		"in another version":       {widgetCRD("v2", ".status.phase"), newWidget(), nil, nil, ""},
	} {
		bubble(t, name, func(t *testing.T) {
			client := newDynamic(c.crd, c.widget)
			client.PrependReactor("get", "*", failing(func() error { return c.getErr }))
			if _, err := waitAll(t, client, rollout.WaitAllOptions{StatusOptional: c.optional}, c.widget); c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestWaitDoubtsAnAPIServiceThatItDidNotSeeBecomeAvailable(t *testing.T) {
	service := func(available string) *unstructured.Unstructured {
		return parse(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com},
  status: {conditions: [{type: Available, status: "`+available+`"}]}}`)
	}
	resource := apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")
	bubble(t, "it stays so", func(t *testing.T) {
		w := startWait(t, newDynamic(service("True")).Resource(resource), service("True"), rollout.WaitOptions{}).end()
		assert.NoError(t, w.err)
		assert.Equal(t, 10*time.Second, w.took, "longer than the API server waits for a silent address")
	})
	bubble(t, "it fails and recovers", func(t *testing.T) {
		c := newDynamic(service("True"))
		w := startWait(t, c.Resource(resource), service("True"), rollout.WaitOptions{})
		for _, available := range []string{"False", "True"} {
			w.after(t, 2*time.Second)
			require.NoError(t, c.Tracker().Update(resource, service(available), ""))
		}
		assert.NoError(t, w.end().err)
		assert.Equal(t, []string{"SuccessInDoubt", "Unavailable", "Available"}, w.reasons())
		assert.Equal(t, 4*time.Second, w.took)
	})
}

func TestWaitForAnObjectThatDoesNotExistYet(t *testing.T) {
	name := &metav1.ObjectMeta{Name: "web"}
	bubble(t, "it never comes", func(t *testing.T) {
		w := startWait(t, fake.NewClientset().AppsV1().Deployments(ns), name, rollout.WaitOptions{}).end()
		assert.ErrorIs(t, w.err, context.DeadlineExceeded)
		assert.ErrorContains(t, w.err, "it does not exist yet")
	})
	bubble(t, "it comes and rolls out", func(t *testing.T) {
		c := fake.NewClientset()
		w := startWait(t, c.AppsV1().Deployments(ns), name, rollout.WaitOptions{})
		w.after(t, 10*time.Second)
		require.NoError(t, c.Tracker().Add(deployment(4, 1, 3)))
		put(t, c, deployment(3, 3, 3))
		assert.NoError(t, w.end().err)
		assert.Equal(t, []string{"NotFound", "Updating", "RolledOut"}, w.reasons())
	})
	bubble(t, "it comes without a UID, and goes unseen", func(t *testing.T) {
		c, web := fake.NewClientset(), deployment(4, 1, 3)
		web.UID = ""
		first := firstWatch(c)
		w := startWait(t, c.AppsV1().Deployments(ns), name, rollout.WaitOptions{})
		first.Add(web)
		first.Stop()
		assert.ErrorIs(t, w.end().err, rollout.ErrDeleted)
	})
	bubble(t, "in a set", func(t *testing.T) {
		c, later := newDynamic(deployment(3, 3, 3)), deployment(3, 3, 3, named("later"))
		later.UID = ""
		time.AfterFunc(10*time.Second, func() { assert.NoError(t, c.Tracker().Add(toUnstructured(t, later))) })
		_, err := waitAll(t, c, rollout.WaitAllOptions{}, deployment(3, 3, 3), later)
		assert.NoError(t, err)
	})
}
