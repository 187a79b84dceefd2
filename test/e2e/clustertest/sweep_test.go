package clustertest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/clustertest"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/e2e/clustertest/widget"
)

// createsBothOrNeither never makes the second ConfigMap once the first exists.
func createsBothOrNeither(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
	if err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: widget.Child(w, "first")}); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: widget.Child(w, "second")})
}

func patchSpec(spec string) clustertest.Step {
	return widget.Do(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
		return c.Patch(ctx, w, client.RawPatch("application/merge-patch+json", []byte(`{"spec":`+spec+`}`)))
	})
}

// logged returns a context whose log is kept, and a function that returns the log so far.
func logged(t *testing.T) (context.Context, func() string) {
	var mu sync.Mutex
	var lines []string
	log := funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, line)
	}, funcr.Options{Verbosity: 2})
	return klog.NewContext(t.Context(), log), func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(lines, "\n")
	}
}

func TestSweepCatches(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		scenario clustertest.Scenario
		says     []string
	}{
		"a child that is made only with another": {
			scenarioOf(createsBothOrNeither, widget.Delete),
			[]string{`step 1, write "create ConfigMap first"`, "killed", "ConfigMap second is missing"},
		},
		"an error that is dropped, after a write that changes nothing": {
			scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
				if err := c.Status().Patch(ctx, w, client.RawPatch("application/merge-patch+json", []byte("{}"))); err != nil {
					return err
				}
				_ = markReady(ctx, c, w)
				return nil
			}),
			[]string{"patch status of Widget w", "refused", "Widget w: status.phase is missing"},
		},
		"a retry that creates twice": {
			scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
				var backups corev1.ConfigMapList
				if err := c.List(ctx, &backups, client.InNamespace(w.GetNamespace())); err != nil || len(backups.Items) > 0 {
					return err
				}
				backup := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), GenerateName: "backup-"}}
				if c.Create(ctx, backup) == nil {
					return nil
				}
				return c.Create(ctx, backup)
			}),
			[]string{"create ConfigMap backup-", "lost", "should not exist"},
		},
		"two Secrets that disagree": {
			scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
				password := secretValue + rand.Text()
				if err := ensure(ctx, c, &corev1.Secret{ObjectMeta: widget.Child(w, "server"), StringData: map[string]string{"password": password}}); err != nil {
					return err
				}
				return ensure(ctx, c, &corev1.Secret{ObjectMeta: widget.Child(w, "client"), StringData: map[string]string{"url": "sql://app:" + password + "@db"}})
			}),
			[]string{"create Secret server", "killed", "Secret client: data.url does not agree with Secret server: data.password"},
		},
		"a finalizer that is removed before the cleanup": {
			scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
				if w.GetDeletionTimestamp() != nil {
					w.SetFinalizers(nil)
					if err := c.Update(ctx, w); err != nil {
						return err
					}
					return c.Delete(ctx, widget.Role(w))
				}
				if controllerutil.AddFinalizer(w, widget.Finalizer) {
					return c.Update(ctx, w)
				}
				return ensure(ctx, c, widget.Role(w))
			}, widget.Delete),
			[]string{`step 2, write "update Widget w"`, "killed", "ClusterRole widget-<namespace> should not exist"},
		},
		"a cleanup that rests on memory": {
			clustertest.Scenario{Steps: []clustertest.Step{widget.Create, widget.Delete}, Operator: func(ctx context.Context, cfg *rest.Config, namespace string) error {
				made := false
				return operatorOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) (err error) {
					if w.SetFinalizers(nil); w.GetDeletionTimestamp() == nil {
						w.SetFinalizers([]string{widget.Finalizer})
						made = c.Create(ctx, widget.Role(w)) == nil || made
					} else if made {
						err = client.IgnoreNotFound(c.Delete(ctx, widget.Role(w)))
					}
					return errors.Join(err, c.Update(ctx, w))
				}, 0, nil)(ctx, cfg, namespace)
			}},
			[]string{"step 2", "after a restart between the steps", "ClusterRole widget-<namespace> should not exist"},
		},
		"a DeleteAllOf whose error is dropped": {
			clustertest.Scenario{
				Operator: operatorOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
					_ = c.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(w.GetNamespace()), client.MatchingLabels{"age": "old"})
					return nil
				}, 0, nil),
				Steps: []clustertest.Step{widget.Do(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
					aged := func(name, age string) client.Object {
						return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: name, Labels: map[string]string{"age": age}}}
					}
					return errors.Join(c.Create(ctx, aged("a", "new")), c.Create(ctx, aged("b", "old")), c.Create(ctx, w))
				})},
			},
			[]string{`"deletecollection ConfigMap`, "refused", "ConfigMap b should not exist"},
		},
		"a delete whose error is dropped, after a dry run of it": {
			clustertest.Scenario{
				Operator: operatorOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
					old := &corev1.ConfigMap{ObjectMeta: widget.Child(w, "old")}
					if err := c.Delete(ctx, old, client.DryRunAll); err != nil {
						return client.IgnoreNotFound(err)
					}
					_ = c.Delete(ctx, old)
					return nil
				}, 0, nil),
				Steps: []clustertest.Step{widget.Do(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
					return errors.Join(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: "old"}}), c.Create(ctx, w))
				})},
			},
			[]string{`"delete ConfigMap old"`, "refused", "ConfigMap old should not exist"},
		},
		"an operator that does nothing": {
			scenarioOf(func(context.Context, client.Client, *unstructured.Unstructured) error { return nil }),
			[]string{"nothing to sweep"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			err := play(t.Context(), t, clustertest.Sweep, tt.scenario, clustertest.Options{})
			assertSays(t, err, tt.says...)
			assert.NotContains(t, err.Error(), secretValue)
		})
	}
}

func TestSweepReportsAStepsErrorWithTheFault(t *testing.T) {
	t.Parallel()
	check := widget.Do(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
		return c.Get(ctx, client.ObjectKey{Namespace: w.GetNamespace(), Name: "second"}, &corev1.ConfigMap{})
	})
	err := play(t.Context(), t, clustertest.Sweep, scenarioOf(createsBothOrNeither, check), clustertest.Options{Ignore: func(obj *unstructured.Unstructured) {
		if obj.GetName() == "second" {
			obj.Object = nil
		}
	}})
	assertSays(t, err, `step 1, write "create ConfigMap first"`, "killed", `step 2: configmaps "second" not found`)
	assert.True(t, apierrors.IsNotFound(err))
}

// TestSweepRaisesNoFalseAlarm sweeps correct operators once each, or as often as OARLOCK_SWEEPS says.
func TestSweepRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	generated := scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) (err error) {
		for _, role := range []string{"primary", "replica"} { // After a refusal they come in the other order.
			var found corev1.ConfigMapList
			if err := c.List(ctx, &found, client.InNamespace(w.GetNamespace()), client.MatchingLabels{"role": role}); err != nil {
				return err
			}
			if len(found.Items) == 0 {
				child := &corev1.ConfigMap{ObjectMeta: widget.Child(w, ""), Data: map[string]string{"made": strconv.FormatInt(time.Now().Unix(), 10)}}
				child.GenerateName, child.Labels = "member-", map[string]string{"role": role}
				err = errors.Join(err, c.Create(ctx, child))
			}
		}
		return err
	})
	rounds, _ := strconv.Atoi(os.Getenv("OARLOCK_SWEEPS"))
	for range max(rounds, 1) {
		ctx, log := logged(t)
		require.NoError(t, play(ctx, t, clustertest.Sweep, widget.Scenario(), clustertest.Options{}))
		assert.Equal(t, 30, strings.Count(log(), `"reached"=true`), "three faults at each of ten writes")

		ctx, log = logged(t)
		require.NoError(t, play(ctx, t, clustertest.Sweep, generated, clustertest.Options{}))
		assert.Equal(t, 6, strings.Count(log(), `"reached"=true`))
	}
}

func TestSweepGoesOneAtATimeIfRunsShareAnObject(t *testing.T) {
	t.Parallel()
	ctx, log := logged(t)
	require.NoError(t, play(ctx, t, clustertest.Sweep, scenarioOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
		return ensure(ctx, c, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "shared", Labels: map[string]string{"for": w.GetNamespace()}}})
	}), clustertest.Options{}))
	assert.Contains(t, log(), "each run writes clusterroles.rbac.authorization.k8s.io shared")
	assert.Equal(t, 3, strings.Count(log(), `"reached"=true`))
}

// This test runs alone, since its operator would see the Widgets of the others.
func TestSweepGoesOneAtATimeIfTheOperatorWatchesAllNamespaces(t *testing.T) {
	ctx, log := logged(t)
	s := clustertest.Scenario{Steps: []clustertest.Step{widget.Create}}
	s.Operator = operatorOf(markReady, 0, func(o *ctrl.Options, _ string) { o.Cache.DefaultNamespaces = nil })
	require.NoError(t, play(ctx, t, clustertest.Sweep, s, clustertest.Options{}))
	assert.Contains(t, log(), "widgets.example.com are watched in all namespaces")
	assert.Equal(t, 3, strings.Count(log(), `"reached"=true`))
}

// A StatefulSet is recreated by an orphan delete, which only the garbage collector finishes.
func TestRecreateSurvivesASweep(t *testing.T) {
	t.Parallel()
	s := clustertest.Scenario{Steps: []clustertest.Step{widget.Create, widget.Do(adoptPod), patchSpec(`{"service":"new"}`), widget.Do(checkRecreated)}}
	s.Operator = operatorOf(func(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
		service, _, _ := unstructured.NestedString(w.Object, "spec", "service")
		template := widget.Template("db", "db")
		set := &appsv1.StatefulSet{ObjectMeta: widget.Child(w, "db"),
			Spec: appsv1.StatefulSetSpec{ServiceName: "db" + service, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template}}
		_, err := apply.CreateOrUpdate(ctx, apply.ClientFor(ctx, ctrlruntime.FromClient(c), set, nil), set, apply.Options{FieldManager: "test", Recreate: true})
		return err
	}, 0, nil)
	require.NoError(t, play(t.Context(), t, clustertest.Sweep, s, clustertest.Options{}))
}

// adoptPod gives the set a pod, and scales it as an autoscaler would.
func adoptPod(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
	var set appsv1.StatefulSet
	if err := c.Get(ctx, client.ObjectKey{Namespace: w.GetNamespace(), Name: "db"}, &set); err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "db-0", Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}
	return errors.Join(controllerutil.SetControllerReference(&set, pod, c.Scheme()), c.Create(ctx, pod),
		c.Patch(ctx, &set, client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"replicas":3}}`))))
}

func checkRecreated(ctx context.Context, c client.Client, w *unstructured.Unstructured) error {
	var set appsv1.StatefulSet
	if err := c.Get(ctx, client.ObjectKey{Namespace: w.GetNamespace(), Name: "db"}, &set); err != nil {
		return err
	}
	if set.Spec.ServiceName != "dbnew" || set.Status.AvailableReplicas != 3 {
		return errors.New("the set was not recreated with its three replicas")
	}
	return c.Get(ctx, client.ObjectKey{Namespace: w.GetNamespace(), Name: "db-0"}, &corev1.Pod{})
}
