package rollout_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

func widgetKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}
}

func newWidget() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(widgetKind())
	u.SetNamespace(ns)
	u.SetName("sample")
	return u
}

func testMapper() meta.RESTMapper {
	custom := meta.NewDefaultRESTMapper(nil)
	custom.Add(widgetKind(), meta.RESTScopeNamespace)
	return meta.MultiRESTMapper{testrestmapper.TestOnlyStaticRESTMapper(clientscheme.Scheme), custom}
}

func newDynamic(objs ...runtime.Object) *dynamicfake.FakeDynamicClient {
	return dynamicfake.NewSimpleDynamicClient(clientscheme.Scheme, objs...)
}

func named(name string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Name = name }
}

func waitAll(t *testing.T, c *dynamicfake.FakeDynamicClient, opts rollout.WaitAllOptions, objs ...runtime.Object) (rollout.Report, error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	return rollout.WaitAll(ctx, c, testMapper(), objs, opts)
}

func outstanding(r rollout.Report) []string {
	var all []string
	for _, o := range r.Outstanding() {
		all = append(all, o.Ref.Name+" "+o.Status.Reason)
	}
	return all
}

func TestWaitAllUsesOneWatchPerKindAndNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := []*appsv1.Deployment{
			deployment(4, 1, 3, named("a")), deployment(4, 1, 3, named("b")),
			deployment(4, 1, 3, named("a"), func(d *appsv1.Deployment) { d.Namespace = "elsewhere" }),
		}
		objs := []runtime.Object{slow[0], toUnstructured(t, slow[1]), slow[2], &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}, newWidget()}
		c := newDynamic(objs...)
		go func() {
			for _, d := range slow {
				<-time.After(10 * time.Second)
				done := d.DeepCopy()
				done.Status = deployment(3, 3, 3).Status
				assert.NoError(t, c.Tracker().Update(resourceOf(t, d), toUnstructured(t, done), d.Namespace))
			}
		}()

		progress := map[string][]string{}
		start := time.Now()
		report, err := waitAll(t, c, rollout.WaitAllOptions{Progress: func(ref rollout.Ref, s rollout.Status) {
			progress[ref.String()] = append(progress[ref.String()], string(s.Phase)+" "+s.Reason)
		}}, append(objs, expiring(job(batchv1.JobComplete)))...)
		require.NoError(t, err)
		assert.Equal(t, 30*time.Second, time.Since(start))
		assert.Empty(t, report.Outstanding())
		assert.Equal(t, "Deployment elsewhere/a", report.Entries[2].Ref.String())
		rolled := []string{"Progressing Updating", "Complete RolledOut"}
		assert.Equal(t, map[string][]string{
			"Deployment demo/a": rolled, "Deployment demo/b": rolled, "Deployment elsewhere/a": rolled,
			"Namespace demo":     {"Complete Exists"},
			"Widget demo/sample": {"Progressing NoStatus", "Complete NoStatus"},
			"Job demo/migrate":   {"Complete Succeeded"},
		}, progress)

		var watches []string
		for _, action := range c.Actions() {
			if action.GetVerb() == "watch" {
				watches = append(watches, action.GetNamespace()+"/"+action.GetResource().Resource)
			}
		}
		assert.ElementsMatch(t, []string{"demo/deployments", "elsewhere/deployments", "demo/widgets"}, watches)
	})
}

func TestWaitAllListsWhatIsOutstanding(t *testing.T) {
	bubble(t, "on a timeout", func(t *testing.T) {
		objs := []runtime.Object{deployment(3, 3, 3, named("done"))}
		for i := range 25 {
			objs = append(objs, deployment(4, 1, 3, named(fmt.Sprint("web", i))))
		}
		report, err := waitAll(t, newDynamic(objs...), rollout.WaitAllOptions{}, objs...)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "wait for 26 objects: context deadline exceeded; outstanding: Deployment demo/web0 (Progressing: 1 of 3 pods are updated), ")
		assert.ErrorContains(t, err, ", and 5 more")
		assert.Len(t, report.Outstanding(), 25)
	})
	bubble(t, "on a failure", func(t *testing.T) {
		objs := []runtime.Object{deployment(4, 1, 3), job(batchv1.JobFailed), daemonSet(1, 1, 1)}
		start := time.Now()
		report, err := waitAll(t, newDynamic(objs...), rollout.WaitAllOptions{}, append(objs, statefulSet(3, 3, 3))...)
		assert.ErrorIs(t, err, rollout.ErrFailed)
		assert.ErrorIs(t, err, rollout.ErrDeleted)
		assert.NotErrorIs(t, err, context.Canceled)
		assert.ErrorContains(t, err, "outstanding: Deployment demo/web")
		assert.Equal(t, []string{"web Updating", "migrate JobFailed", "web NotFound"}, outstanding(report))
		assert.NoError(t, report.Entries[0].Err)
		assert.ErrorIs(t, report.Entries[1].Err, rollout.ErrFailed)
		assert.Zero(t, time.Since(start))
	})
	bubble(t, "on a refusal", func(t *testing.T) {
		c := newDynamic(deployment(4, 1, 3))
		c.PrependReactor("list", "jobs", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, forbidden() })
		report, err := waitAll(t, c, rollout.WaitAllOptions{}, deployment(4, 1, 3), job())
		assert.True(t, apierrors.IsForbidden(err), err)
		assert.Equal(t, []string{"web Updating", "migrate NotRead"}, outstanding(report))
	})
}

func TestWaitAllExcusesNoJobThatHasGone(t *testing.T) {
	failedNamesake := job(batchv1.JobFailed)
	failedNamesake.UID = "another"
	for name, c := range map[string]struct {
		written *batchv1.Job
		live    []runtime.Object
		reason  string
	}{
		"with no TTL":           {job(), nil, "NotFound"},
		"with a TTL":            {expiring(job()), nil, "Vanished"},
		"replaced":              {expiring(job()), []runtime.Object{failedNamesake}, "Replaced"},
		"complete and replaced": {expiring(job(batchv1.JobComplete)), []runtime.Object{failedNamesake}, "Replaced"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, written := range []runtime.Object{c.written, toUnstructured(t, c.written)} {
				report, err := waitAll(t, newDynamic(c.live...), rollout.WaitAllOptions{}, written)
				assert.ErrorIs(t, err, rollout.ErrDeleted)
				assert.Equal(t, c.reason, report.Entries[0].Status.Reason)
			}
		})
	}
	bubble(t, "seen running a moment ago", func(t *testing.T) {
		running := expiring(job())
		c := newDynamic(running)
		_, err := waitAll(t, c, rollout.WaitAllOptions{Progress: func(_ rollout.Ref, s rollout.Status) {
			if s.Phase == rollout.Progressing {
				assert.NoError(t, c.Tracker().Delete(resourceOf(t, running), ns, running.Name))
			}
		}}, running)
		assert.ErrorIs(t, err, rollout.ErrDeleted)
	})
}

func TestAStatusThatArrivesWithinTheGracePeriodCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		widgets := newDynamic(newWidget()).Resource(widgetKind().GroupVersion().WithResource("widgets")).Namespace(ns)
		w := startWait(t, widgets, newWidget(), rollout.WaitOptions{})
		w.after(t, 2*time.Second)
		failed := newWidget()
		failed.Object["status"] = map[string]any{"phase": "Failed"}
		_, err := widgets.Update(t.Context(), failed, metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.ErrorIs(t, w.end().err, rollout.ErrFailed)
	})
}

func TestWaitAllAppliesOptionsWhereTheySuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := deployment(4, 1, 3)
		objs := []runtime.Object{web, web, &corev1.ConfigMap{ObjectMeta: identity("settings")}, job(batchv1.JobComplete)}
		report, err := waitAll(t, newDynamic(objs[1:]...), rollout.WaitAllOptions{
			FailFast: true, OldPodsGone: true, Check: rollout.StatusOf,
			Client: fake.NewClientset(replicaSet(web, 2), pod(replicaSet(web, 2), "a", "h2", badImage)),
		}, objs...)
		assert.ErrorIs(t, err, rollout.ErrFailed)
		assert.Equal(t, []string{"web ImagePull", "web Updating"}, outstanding(report))
	})
}

func TestWaitAllFindsTheKindOfACustomType(t *testing.T) {
	typed := &widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "sample"}}
	_, err := waitAll(t, newDynamic(newWidget()), rollout.WaitAllOptions{}, typed)
	assert.ErrorContains(t, err, "the option Scheme")

	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(widgetKind(), typed)
	report, err := waitAll(t, newDynamic(newWidget()), rollout.WaitAllOptions{Scheme: scheme, Grace: -1}, typed)
	require.NoError(t, err)
	assert.Equal(t, "Widget demo/sample", report.Entries[0].Ref.String())
}

func TestWaitAllRefusesBadInputBeforeAnyRequest(t *testing.T) {
	c := newDynamic()
	for want, obj := range map[string]runtime.Object{
		"is nil":          (*appsv1.Deployment)(nil),
		"not a single":    &appsv1.DeploymentList{},
		"no name":         deployment(0, 0, 0, named("")),
		"no namespace":    deployment(0, 0, 0, func(d *appsv1.Deployment) { d.Namespace = "" }),
		"kind is unknown": &unstructured.Unstructured{},
		"no matches":      parse(t, "{apiVersion: a.example/v1, kind: B, metadata: {name: c}}"),
	} {
		_, err := waitAll(t, c, rollout.WaitAllOptions{}, job(), obj)
		assert.ErrorContains(t, err, want)
	}
	_, err := waitAll(t, c, rollout.WaitAllOptions{Explain: true})
	assert.ErrorContains(t, err, "need Client")
	_, err = waitAll(t, nil, rollout.WaitAllOptions{})
	assert.ErrorContains(t, err, "client is nil")
	_, err = rollout.WaitAll(t.Context(), c, nil, []*batchv1.Job{job()}, rollout.WaitAllOptions{})
	assert.ErrorContains(t, err, "mapper is nil")
	_, err = waitAll(t, c, rollout.WaitAllOptions{})
	assert.NoError(t, err, "an empty set is complete")
	assert.Empty(t, c.Actions())
}

func TestAWaitGivesTheWriteThatMendsAFailureTime(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a, generation: 2}, status: {conditions: [%s]}}`
	const custom = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, generation: 2}, status: {phase: %s}}`
	for before, after := range map[string]string{
		fmt.Sprintf(crd, `{type: NamesAccepted, status: "False"}`): fmt.Sprintf(crd, `{type: Established, status: "True"}`),
		fmt.Sprintf(custom, "Failed"):                              fmt.Sprintf(custom, "Ready"),
	} {
		written, mended := parse(t, before), parse(t, after)
		written.SetGeneration(2)
		mended.SetGeneration(2)
		resource, _ := meta.UnsafeGuessKindToResource(written.GroupVersionKind())
		bubble(t, "it clears", func(t *testing.T) {
			client := newDynamic(written).Resource(resource)
			w := startWait(t, client, written, rollout.WaitOptions{})
			w.after(t, 2*time.Second)
			_, err := client.Update(t.Context(), mended, metav1.UpdateOptions{})
			require.NoError(t, err)
			assert.NoError(t, w.end().err)
			assert.Equal(t, rollout.ReasonFailureInDoubt, w.reasons()[0])
		})
		bubble(t, "it lasts", func(t *testing.T) {
			w := startWait(t, newDynamic(written).Resource(resource), written, rollout.WaitOptions{}).end()
			assert.ErrorIs(t, w.err, rollout.ErrFailed)
			assert.Equal(t, 3*time.Second, w.took)
		})
	}
}

func TestRequireStatusWaitsOnlyWhereAStatusCanCome(t *testing.T) {
	serving := func(names ...string) *fake.Clientset {
		c := fake.NewClientset()
		c.Resources = []*metav1.APIResourceList{{GroupVersion: "example.com/v1"}}
		for _, name := range names {
			c.Resources[0].APIResources = append(c.Resources[0].APIResources, metav1.APIResource{Name: name, Kind: "Widget"})
		}
		return c
	}
	objs := []runtime.Object{newWidget(), &networkingv1.Ingress{ObjectMeta: identity("web")}}
	bubble(t, "with a status subresource", func(t *testing.T) {
		report, _ := waitAll(t, newDynamic(objs...), rollout.WaitAllOptions{RequireStatus: true, Client: serving("widgets", "widgets/status")}, objs...)
		assert.Equal(t, []string{"sample NoStatus", "web Pending"}, outstanding(report))
	})
	bubble(t, "without one", func(t *testing.T) {
		report, _ := waitAll(t, newDynamic(objs...), rollout.WaitAllOptions{RequireStatus: true, Client: serving("widgets")}, objs...)
		assert.Equal(t, []string{"web Pending"}, outstanding(report))
	})
	bubble(t, "not by default", func(t *testing.T) {
		_, err := waitAll(t, newDynamic(objs...), rollout.WaitAllOptions{}, objs...)
		assert.NoError(t, err)
	})
	_, err := waitAll(t, newDynamic(), rollout.WaitAllOptions{RequireStatus: true})
	assert.ErrorContains(t, err, "needs Client")
}

func TestWaitAllResetsAMapperThatLacksANewKind(t *testing.T) {
	mapper := &staleMapper{mapperOf(newWidget()), testMapper()}
	web := deployment(3, 3, 3)
	_, err := rollout.WaitAll(t.Context(), newDynamic(web), mapper, []runtime.Object{web}, rollout.WaitAllOptions{})
	assert.NoError(t, err)
}
