package rollout_test

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/rollout"
)

func TestWaitPinsARevision(t *testing.T) {
	third := func(d *appsv1.Deployment) {
		d.Annotations["deployment.kubernetes.io/revision"], d.Generation, d.Status.ObservedGeneration = "3", 3, 3
	}
	bubble(t, "superseded", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := waitForWeb(t, c, rollout.WaitOptions{Revision: 2})
		w.after(t, time.Second)
		put(t, c, deployment(3, 3, 3, third))
		assert.ErrorIs(t, w.end().err, rollout.ErrFailed)
		assert.Equal(t, []string{"Updating", "RevisionMismatch"}, w.reasons())
	})
	bubble(t, "still to come", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 3, 3, unobserved))
		w := waitForWeb(t, c, rollout.WaitOptions{Revision: 3})
		w.after(t, time.Second)
		put(t, c, deployment(3, 0, 3, recreate, func(d *appsv1.Deployment) { d.Generation, d.Status.ObservedGeneration = 3, 3 }))
		w.after(t, time.Second)
		put(t, c, deployment(3, 3, 3, recreate, third))
		assert.NoError(t, w.end().err)
	})
	for revision, want := range map[int64]error{1: rollout.ErrFailed, 2: nil, 3: rollout.ErrFailed} {
		bubble(t, "looked up", func(t *testing.T) {
			daemons, stateful := daemonSet(1, 1, 1), statefulSet(3, 3, 3)
			c := fake.NewClientset(daemons, controllerRevision(daemons, 1), controllerRevision(daemons, 2))
			assert.ErrorIs(t, startWait(t, c.AppsV1().DaemonSets(ns), daemons, rollout.WaitOptions{Revision: revision, Client: c}).end().err, want)
			c = fake.NewClientset(stateful, controllerRevision(stateful, 1), controllerRevision(stateful, 2))
			assert.ErrorIs(t, startWait(t, c.AppsV1().StatefulSets(ns), stateful, rollout.WaitOptions{Revision: revision, Client: c}).end().err, want)
		})
	}
}

func TestWaitUntilOldPodsAreGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := deployment(3, 3, 3)
		pruned, old, latest := replicaSet(web, 0), replicaSet(web, 1), replicaSet(web, 2)
		foreign := replicaSet(deployment(0, 0, 0, func(d *appsv1.Deployment) { d.Name, d.UID = "web-canary", "other" }), 1)
		leaving, orphaned := pod(old, "a", "h1", terminating), pod(pruned, "b", "h0", terminating)
		c := fake.NewClientset(web, old, latest, foreign, leaving, orphaned,
			pod(latest, "new", "h2", ready), pod(foreign, "foreign", "h1", terminating),
			pod(old, "evicted", "h1", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }))
		failing := failWith(c, "list", "pods", syscall.ECONNRESET)

		w := waitForWeb(t, c, rollout.WaitOptions{OldPodsGone: true, Client: c})
		w.after(t, 5*time.Second)
		failing.Store(nil)
		w.after(t, 5*time.Second)
		remove(t, c, leaving)
		w.after(t, 5*time.Second)
		remove(t, c, orphaned)
		assert.NoError(t, w.end().err)
		assert.Equal(t, []string{"OldPodsRemain", "OldPodsRemain", "RolledOut"}, w.reasons())
		assert.Equal(t, "2 old pods still to finish terminating", w.progress[0].Message)
	})
}

func TestWaitIsNotDoneWhileAStatefulSetsOrdinalsMove(t *testing.T) {
	fromOne := func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }
	for name, ordinals := range map[string]func(*appsv1.StatefulSet){"set": fromOne, "removed": func(*appsv1.StatefulSet) {}} {
		bubble(t, name, func(t *testing.T) {
			written := statefulSet(3, 3, 3, ordinals, func(s *appsv1.StatefulSet) { s.Status.ObservedGeneration = 1 })
			c := fake.NewClientset(statefulSet(3, 3, 3, ordinals))
			w := startWait(t, c.AppsV1().StatefulSets(ns), written, rollout.WaitOptions{})
			w.after(t, time.Second)
			put(t, c, statefulSet(4, 4, 3, ordinals))
			w.after(t, 10*time.Second)
			put(t, c, statefulSet(3, 3, 3, ordinals))
			assert.NoError(t, w.end().err)
		})
	}
	set := statefulSet(3, 3, 3, fromOne)
	at := func(ordinal string) *corev1.Pod { return pod(set, "web-"+ordinal, "web-h2", ready) }
	bubble(t, "the pods tell, however long the new one is refused", func(t *testing.T) {
		c := fake.NewClientset(set, at("0"), at("1"), at("2"))
		w := startWait(t, c.AppsV1().StatefulSets(ns), set, rollout.WaitOptions{Client: c})
		w.after(t, 30*time.Second)
		assert.NoError(t, c.Tracker().Add(at("3")))
		remove(t, c, at("0"))
		assert.NoError(t, w.end().err)
	})
	bubble(t, "the status may lag behind a pod that has begun to terminate", func(t *testing.T) {
		leaving := at("0")
		leaving.DeletionTimestamp = new(metav1.Now())
		c := fake.NewClientset(set, leaving, at("1"), at("2"), at("3"))
		w := startWait(t, c.AppsV1().StatefulSets(ns), set, rollout.WaitOptions{Client: c})
		w.after(t, 30*time.Second)
		remove(t, c, leaving)
		assert.NoError(t, w.end().err)
	})
	bubble(t, "pods in place need no grace period", func(t *testing.T) {
		c := fake.NewClientset(set, at("1"), at("2"), at("3"))
		w := startWait(t, c.AppsV1().StatefulSets(ns), set, rollout.WaitOptions{Client: c}).end()
		assert.NoError(t, w.err)
		assert.Zero(t, w.took)
	})
	bubble(t, "a doubt that no client can settle is an error", func(t *testing.T) {
		c := fake.NewClientset(set, at("0"), at("1"), at("2"))
		failWith(c, "list", "pods", forbidden())
		for _, opts := range []rollout.WaitOptions{{}, {Client: c}, {Grace: -1}} {
			w := startWait(t, c.AppsV1().StatefulSets(ns), set, opts).end()
			assert.ErrorContains(t, w.err, "set the option Client")
			assert.Equal(t, rollout.ReasonOrdinalsInDoubt, w.status.Reason)
		}
	})
	bubble(t, "without a doubt, listing pods is optional", func(t *testing.T) {
		c := fake.NewClientset(statefulSet(3, 3, 3))
		failWith(c, "list", "pods", forbidden())
		assert.NoError(t, startWait(t, c.AppsV1().StatefulSets(ns), set, rollout.WaitOptions{Client: c}).end().err)
	})
	bubble(t, "an earlier write has removed the ordinals", func(t *testing.T) {
		c := fake.NewClientset(statefulSet(3, 3, 3), at("1"), at("2"), at("3"))
		w := startWait(t, c.AppsV1().StatefulSets(ns), statefulSet(3, 3, 3), rollout.WaitOptions{Client: c}).end()
		assert.ErrorContains(t, w.err, "1 pod still at an ordinal")
	})
	bubble(t, "WaitAll reads the pods with its own client", func(t *testing.T) {
		stored := set.DeepCopy()
		stored.ResourceVersion = "7"
		report, _ := waitAll(t, newDynamic(stored, at("0"), at("1"), at("2")), rollout.WaitAllOptions{}, stored)
		assert.Equal(t, []string{"web OldPodsRemain"}, outstanding(report))
		_, err := waitAll(t, newDynamic(stored, at("1"), at("2"), at("3")), rollout.WaitAllOptions{}, stored)
		assert.NoError(t, err)
	})
}

func TestWaitNeedsNoClientIfAStatefulSetsStatusIsProof(t *testing.T) {
	fromOne := func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }
	before := func(current, update string) func(*appsv1.StatefulSet) {
		return func(s *appsv1.StatefulSet) {
			s.Status.ObservedGeneration, s.Status.CurrentRevision, s.Status.UpdateRevision = 1, current, update
		}
	}
	for name, c := range map[string]struct {
		written *appsv1.StatefulSet
		proof   bool
	}{
		"every pod is replaced":        {statefulSet(3, 3, 3, fromOne, before("web-h1", "web-h1")), true},
		"it is scaled down":            {statefulSet(4, 4, 4, fromOne, before("web-h2", "web-h2")), true},
		"a partition is lowered":       {statefulSet(3, 1, 3, before("web-h1", "web-h2")), true},
		"it is scaled up":              {statefulSet(2, 2, 2, before("web-h2", "web-h2")), true},
		"it may be moved and grown":    {statefulSet(2, 2, 2, fromOne, before("web-h2", "web-h2")), false},
		"it may be moved and undone":   {statefulSet(3, 0, 3, fromOne, before("web-h2", "web-h3")), false},
		"only minReadySeconds changes": {statefulSet(3, 3, 3, before("web-h2", "web-h2")), true},
	} {
		bubble(t, name, func(t *testing.T) {
			live := statefulSet(3, 3, 3, func(s *appsv1.StatefulSet) { s.Spec = c.written.Spec })
			w := startWait(t, fake.NewClientset(live).AppsV1().StatefulSets(ns), c.written, rollout.WaitOptions{}).end()
			assert.Equal(t, c.proof, w.err == nil, w.err)
		})
	}
}

func TestWaitThatCannotListPodsNeedsProofOfAStatefulSetsOrdinals(t *testing.T) {
	type edit = func(*appsv1.StatefulSet)
	// state is a real server's set of three. Its pods are of the revisions h1 and h2, or else terminating.
	state := func(observed int64, total, h1, h2 int32, edits ...edit) *appsv1.StatefulSet {
		s := statefulSet(total, h2, total)
		s.ResourceVersion, s.Generation, s.Status.ObservedGeneration, s.Status.CurrentReplicas = "7", 3, observed, h1
		return edited(s, edits)
	}
	beforeH2 := func(s *appsv1.StatefulSet) {
		s.Status.UpdateRevision, s.Status.UpdatedReplicas = "web-h1", s.Status.CurrentReplicas
	}
	unready := func(s *appsv1.StatefulSet) { s.Status.ReadyReplicas-- }
	empty := func(s *appsv1.StatefulSet) { s.Spec.Replicas = new(int32(0)) }
	fromOne := func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }
	next := func(s *appsv1.StatefulSet) { s.Generation++ }
	onFake := func(s *appsv1.StatefulSet) { s.ResourceVersion = "" }
	type states = []*appsv1.StatefulSet
	done := state(3, 3, 0, 3)
	for name, c := range map[string]struct {
		states  states // the first is the one written
		check   func(runtime.Object) (rollout.Status, error)
		success bool
	}{
		"a new image":               {states: states{state(2, 3, 3, 0, beforeH2), done}, success: true},
		"a new image, written late": {states: states{state(1, 3, 3, 0, beforeH2), done}, success: true},
		"a canary":                  {states: states{state(2, 3, 3, 0, beforeH2, partitionAt(2)), state(3, 3, 2, 1, partitionAt(2))}, success: true},
		"the rest of a rollout":     {states: states{state(3, 3, 1, 2), done}, success: true},
		"all are deleted by hand":   {states: states{state(3, 3, 2, 0, onDelete), state(3, 3, 0, 3, onDelete)}, success: true},
		"a scale-down":              {states: states{state(2, 4, 0, 4), done}, success: true},
		"a scale-up":                {states: states{state(2, 2, 0, 2), done}, success: true},
		"a scale-up from nothing":   {states: states{state(3, 0, 0, 0, fromOne), state(3, 3, 0, 3, fromOne)}, success: true},
		"no replicas":               {states: states{state(3, 0, 0, 0, empty)}, success: true},
		"the pods move":             {states: states{state(2, 3, 0, 3), done, state(3, 4, 0, 4), done}, success: true},
		"a fake":                    {states: states{state(2, 3, 0, 3, onFake), state(3, 3, 0, 3, onFake)}, success: true},
		"a check":                   {states: states{state(2, 3, 0, 3), done}, check: rollout.StatusOf, success: true},

		"no pod changes":                   {states: states{state(2, 3, 0, 3), done}},
		"a pod is lost and made again":     {states: states{state(2, 3, 0, 3), state(3, 2, 0, 2), done}},
		"a pod only becomes ready":         {states: states{state(3, 3, 0, 3, unready), done}},
		"a surplus was already going":      {states: states{state(2, 4, 0, 3), done}},
		"a spec in between may have acted": {states: states{state(1, 4, 0, 4), done}},
		"one is deleted by hand":           {states: states{state(3, 3, 1, 2, onDelete), state(3, 3, 0, 3, onDelete)}},
		"the proof is of an earlier spec":  {states: states{state(3, 3, 3, 0), state(4, 3, 0, 3, next)}},
		"a scale-up with an offset":        {states: states{state(2, 2, 0, 2, fromOne), state(3, 3, 0, 3, fromOne)}},
	} {
		for _, how := range []string{"no Client", "forbidden"} {
			bubble(t, name+", "+how, func(t *testing.T) {
				client, opts := fake.NewClientset(c.states[0]), rollout.WaitOptions{Check: c.check}
				if failWith(client, "list", "pods", forbidden()); how == "forbidden" {
					opts.Client = client
				}
				w := startWait(t, client.AppsV1().StatefulSets(ns), c.states[0], opts)
				for _, s := range c.states[1:] {
					w.after(t, time.Second)
					put(t, client, s)
				}
				if c.success {
					assert.NoError(t, w.end().err)
				} else {
					assert.ErrorContains(t, w.end().err, "grant list on pods")
					assert.Equal(t, rollout.ReasonOrdinalsInDoubt, w.status.Reason)
				}
			})
		}
	}
	bubble(t, "a set that grows may read as complete between two pods", func(t *testing.T) {
		client := fake.NewClientset(state(3, 2, 0, 2))
		w := startWait(t, client.AppsV1().StatefulSets(ns), state(2, 2, 0, 2), rollout.WaitOptions{})
		put(t, client, done)
		w.after(t, time.Second)
		put(t, client, state(3, 4, 0, 4, unready))
		assert.ErrorIs(t, w.end().err, context.DeadlineExceeded)
	})
}

func TestWaitExplains(t *testing.T) {
	stuck := func(web *appsv1.Deployment, trouble func(*corev1.Pod)) *fake.Clientset {
		return fake.NewClientset(web, replicaSet(web, 2), pod(replicaSet(web, 2), "a", "h2", trouble))
	}
	const cause = `pod a: container "app" cannot pull image "app:2"`
	bubble(t, "in progress and on a timeout", func(t *testing.T) {
		c := stuck(deployment(4, 1, 3), badImage)
		w := waitForWeb(t, c, rollout.WaitOptions{Explain: true, Client: c}).end()
		assert.ErrorIs(t, w.err, context.DeadlineExceeded)
		assert.ErrorContains(t, w.err, cause)
		assert.Len(t, w.progress, 2)
		assert.Less(t, len(c.Actions()), 45)
	})
	bubble(t, "on a missed deadline", func(t *testing.T) {
		c := stuck(deployment(4, 1, 3, pastDeadline), badImage)
		w := waitForWeb(t, c, rollout.WaitOptions{Explain: true, Client: c, Grace: -1}).end()
		assert.ErrorIs(t, w.err, rollout.ErrFailed)
		assert.ErrorContains(t, w.err, cause)
	})
	bubble(t, "fails fast", func(t *testing.T) {
		c := stuck(deployment(4, 1, 3), badImage)
		w := waitForWeb(t, c, rollout.WaitOptions{FailFast: true, Client: c}).end()
		assert.ErrorIs(t, w.err, rollout.ErrFailed)
		assert.ErrorContains(t, w.err, cause)
		assert.Equal(t, "ImagePull", w.status.Reason)
		assert.InDelta(t, 4, w.took.Seconds(), 1)
	})
	bubble(t, "but not on a cause that passes", func(t *testing.T) {
		web := deployment(4, 1, 3)
		c := stuck(web, badImage)
		w := waitForWeb(t, c, rollout.WaitOptions{FailFast: true, Client: c})
		w.after(t, 2*time.Second)
		put(t, c, pod(replicaSet(web, 2), "a", "h2", waiting("CreateContainerConfigError", `secret "tls" not found`)))
		assert.ErrorIs(t, w.end().err, context.DeadlineExceeded)
		assert.ErrorContains(t, w.err, `secret "tls" not found`)
	})
}
