package rollout_test

import (
	"fmt"
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"github.com/oarlock-go/oarlock/rollout"
)

// Each viewer fits kubectl's interface.
var _ = []polymorphichelpers.StatusViewer{
	&rollout.DeploymentStatusViewer{}, &rollout.DaemonSetStatusViewer{}, &rollout.StatefulSetStatusViewer{},
}

// An answer is all that a viewer returns.
type answer struct {
	line, err string
	done      bool
}

func (a answer) verdict() string {
	switch {
	case a.err != "":
		return "error"
	case a.done:
		return "done"
	}
	return "waiting"
}

func ask(viewer rollout.StatusViewer, obj runtime.Unstructured, revision int64) answer {
	line, done, err := viewer.Status(obj, revision)
	if err != nil {
		return answer{line, err.Error(), done}
	}
	return answer{line, "", done}
}

// kubectlFailsDuring reports whether kubectl's viewer fails on any state that a
// Deployment went through between the write and its completion.
func kubectlFailsDuring(t *testing.T, written rollout.Object) (fails bool) {
	replay(t, written, func(event watch.Event) bool {
		verdict := ask(&polymorphichelpers.DeploymentStatusViewer{}, event.Object.(runtime.Unstructured), 0).verdict()
		fails = verdict == "error"
		return verdict != "waiting"
	})
	return fails
}

// A comparison runs both viewers of a kind over many states.
type comparison struct {
	t            *testing.T
	ours, theirs rollout.StatusViewer
	seen         map[string]int
}

func compare(t *testing.T, kind string) *comparison {
	t.Parallel()
	gk := schema.GroupKind{Group: "apps", Kind: kind}
	ours, err := rollout.StatusViewerFor(gk)
	require.NoError(t, err)
	theirs, err := polymorphichelpers.StatusViewerFor(gk)
	require.NoError(t, err)
	return &comparison{t, ours, theirs, map[string]int{}}
}

// A difference is a row of the table in docs/rollout.md.
type difference struct {
	name           string
	applies        bool
	theirs, wanted string // verdicts; an empty one of theirs stands for any
}

// check requires identical answers, unless one of the differences applies.
func (c *comparison) check(obj runtime.Object, revision int64, differences ...difference) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(c.t, err)
	u := &unstructured.Unstructured{Object: content}
	ours, theirs := ask(c.ours, u, revision), ask(c.theirs, u, revision)
	for _, d := range differences {
		if d.applies && (d.theirs == "" || d.theirs == theirs.verdict()) {
			c.seen[d.name]++
			require.Equal(c.t, d.wanted, ours.verdict(), "%s: %v at revision %d", d.name, content, revision)
			return
		}
	}
	c.seen["identical, "+ours.verdict()]++
	require.Equal(c.t, theirs, ours, "%v at revision %d", content, revision)
}

func (c *comparison) met(names ...string) {
	c.t.Log(c.seen)
	for _, name := range append(names, "identical, done", "identical, waiting") {
		assert.Positive(c.t, c.seen[name], name)
	}
}

// pods is a state of a workload that its controller can report.
type pods struct {
	desired, total, updated, ready, available, minReady int32
	observed                                            bool
}

func (p pods) complete(held int32) bool {
	return p.total == p.desired && p.available == p.desired && p.updated >= p.desired-held
}

func (p pods) meta() metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: "web", Generation: 2}
	if !p.observed {
		m.Generation++
	}
	return m
}

func everyState() iter.Seq[pods] {
	return func(yield func(pods) bool) {
		for n := range int32(3 * 4 * 4 * 4 * 4 * 2) {
			p := pods{desired: n % 3, total: n / 3 % 4, updated: n / 12 % 4, ready: n / 48 % 4, available: n / 192 % 4, observed: n/768 == 0}
			if p.available < p.ready {
				p.minReady = 10
			}
			if p.updated <= p.total && p.ready <= p.total && p.available <= p.ready && !yield(p) {
				return
			}
		}
	}
}

func waitingUnless(done bool) string {
	if done {
		return "done"
	}
	return "waiting"
}

func TestDeploymentViewerAgainstKubectl(t *testing.T) {
	c := compare(t, "Deployment")
	for p := range everyState() {
		for flags := range 16 {
			timedOut, refused, paused, recreate := flags&1 != 0, flags&2 != 0, flags&4 != 0, flags&8 != 0
			d := &appsv1.Deployment{
				ObjectMeta: p.meta(),
				Spec:       appsv1.DeploymentSpec{Replicas: &p.desired, MinReadySeconds: p.minReady, Paused: paused},
				Status: appsv1.DeploymentStatus{
					ObservedGeneration: 2, Replicas: p.total, UpdatedReplicas: p.updated, ReadyReplicas: p.ready, AvailableReplicas: p.available,
				},
			}
			d.Annotations = map[string]string{"deployment.kubernetes.io/revision": "2"}
			if timedOut {
				d.Status.Conditions = []appsv1.DeploymentCondition{{Type: "Progressing", Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded"}}
			}
			if refused {
				d.Status.Conditions = append(d.Status.Conditions, appsv1.DeploymentCondition{Type: "ReplicaFailure", Status: corev1.ConditionTrue})
			}
			if recreate {
				d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
			}
			for revision := range int64(4) {
				matches := revision == 0 || revision == 2
				toCome := revision == 3 && p.updated == 0 && p.desired > 0 && (paused || recreate)
				deadline := timedOut && p.observed && (matches || toCome)
				c.check(d, revision,
					difference{"revision before the generation", !p.observed, "error", "waiting"},
					difference{"complete after a deadline", deadline && p.complete(0), "error", "done"},
					difference{"paused after a deadline", deadline && paused && (p.total > p.updated || p.updated == 0), "error", "waiting"},
					difference{"deadline left over", deadline && p.updated == 0 && p.total > 0 && !refused, "error", "waiting"},
					difference{"revision to come, failed", deadline && toCome, "error", "error"},
					difference{"revision to come", toCome, "error", "waiting"},
					difference{"scaling down", p.total > p.desired, "done", "waiting"},
				)
			}
			d.DeletionTimestamp = new(metav1.Unix(1, 0))
			c.check(d, 0, difference{"being deleted", true, "", "error"})
		}
	}
	c.met("identical, error", "revision before the generation", "complete after a deadline", "paused after a deadline",
		"deadline left over", "revision to come", "scaling down")
}

func TestDaemonSetViewerAgainstKubectl(t *testing.T) {
	c := compare(t, "DaemonSet")
	for p := range everyState() {
		if p.total > p.desired {
			continue // the controller counts those as misscheduled
		}
		for _, strategy := range []appsv1.DaemonSetUpdateStrategyType{"RollingUpdate", "OnDelete", ""} {
			set := &appsv1.DaemonSet{
				ObjectMeta: p.meta(),
				Spec:       appsv1.DaemonSetSpec{MinReadySeconds: p.minReady, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: strategy}},
				Status: appsv1.DaemonSetStatus{
					ObservedGeneration: 2, DesiredNumberScheduled: p.desired, CurrentNumberScheduled: p.total,
					UpdatedNumberScheduled: p.updated, NumberReady: p.ready, NumberAvailable: p.available,
				},
			}
			c.check(set, 0, difference{"other strategy", strategy != "RollingUpdate", "error", waitingUnless(p.observed && p.complete(0))})
			c.check(set, 1, difference{"revision", true, "", "error"})
		}
	}
	c.met("other strategy")
}

func TestStatefulSetViewerAgainstKubectl(t *testing.T) {
	c := compare(t, "StatefulSet")
	strategies := []appsv1.StatefulSetUpdateStrategy{
		{Type: "RollingUpdate"}, {Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{}},
		{Type: "OnDelete"}, {Type: "Recreate"}, {},
	}
	for held := range int32(4) {
		strategies = append(strategies, appsv1.StatefulSetUpdateStrategy{
			Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &held},
		})
	}
	for p := range everyState() {
		for _, strategy := range strategies {
			for current := 1; current <= 2; current++ {
				set := &appsv1.StatefulSet{
					ObjectMeta: p.meta(),
					Spec:       appsv1.StatefulSetSpec{Replicas: &p.desired, MinReadySeconds: p.minReady, UpdateStrategy: strategy},
					Status: appsv1.StatefulSetStatus{
						ObservedGeneration: 2, Replicas: p.total, UpdatedReplicas: p.updated, ReadyReplicas: p.ready, AvailableReplicas: p.available,
						CurrentRevision: fmt.Sprint("web-", current), UpdateRevision: "web-2", CurrentReplicas: p.total - p.updated,
					},
				}
				if current == 2 {
					set.Status.CurrentReplicas = p.updated
				}
				var held int32
				if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
					held = *strategy.RollingUpdate.Partition
				}
				// With equal revisions, the pods below a partition are updated ones.
				undone := current == 2 && held > 0 && held < p.desired && p.updated < p.desired
				done := p.observed && p.complete(held) && !undone
				c.check(set, 0,
					difference{"other strategy", strategy.Type != "RollingUpdate", "error", waitingUnless(done)},
					difference{"canary undone", undone && p.observed && p.ready >= p.desired, "", "waiting"},
					difference{"scaling down", p.total > p.desired, "done", "waiting"},
					difference{"within minReadySeconds", p.available < p.desired, "done", "waiting"},
					difference{"old pods without a partition", p.updated < p.desired-held, "done", "waiting"},
					difference{"currentRevision lags", done && current == 1 && strategy.RollingUpdate == nil, "waiting", "done"},
				)
				c.check(set, 1, difference{"revision", true, "", "error"})
			}
		}
	}
	c.met("other strategy", "canary undone", "scaling down", "within minReadySeconds", "old pods without a partition", "currentRevision lags")
}

func TestUnsupportedKindIsWordedAsKubectlDoes(t *testing.T) {
	t.Parallel()
	kind := schema.GroupKind{Group: "batch", Kind: "Job"}
	_, want := polymorphichelpers.StatusViewerFor(kind)
	_, got := rollout.StatusViewerFor(kind)
	assert.EqualError(t, got, want.Error())
}
