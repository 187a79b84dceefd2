package rollout_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	appsv1beta2 "k8s.io/api/apps/v1beta2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/rollout"
)

// widget is a custom resource with a Go type.
type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Size               int                `json:"size"`
		Conditions         []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (w *widget) DeepCopyObject() runtime.Object { return new(*w) }

func caseFiles(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/cases/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func TestEveryCaseGetsItsVerdictInBothForms(t *testing.T) {
	phases := map[string][]rollout.Phase{
		"done":        {rollout.Complete},
		"progressing": {rollout.Progressing, rollout.Paused},
		"failed":      {rollout.Failed, rollout.Terminating},
	}
	scheme := fullScheme(t)
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, &widget{})
	for _, path := range caseFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			manifest := readFile(t, path)
			var u unstructured.Unstructured
			require.NoError(t, yaml.Unmarshal([]byte(manifest), &u))
			typed, err := scheme.New(u.GroupVersionKind())
			require.NoError(t, err)
			require.NoError(t, yaml.Unmarshal([]byte(manifest), typed))
			typed.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})

			got, err := rollout.StatusOf(typed)
			require.NoError(t, err)
			assert.Contains(t, phases[regexp.MustCompile(`# want: (\w+)`).FindStringSubmatch(manifest)[1]], got.Phase, got.Message)
			for _, form := range []*unstructured.Unstructured{&u, parse(t, manifest)} {
				before := form.DeepCopy()
				same, err := rollout.StatusOf(form)
				require.NoError(t, err)
				assert.Equal(t, got, same)
				assert.Equal(t, before, form)
			}
			assert.Empty(t, validation.ValidateCondition(got.Condition("Ready", 1), field.NewPath("c")))
		})
	}
}

func TestStatusOfBuiltInKinds(t *testing.T) {
	suspended := job()
	suspended.Spec.Suspend = new(true)
	claim := func(phase corev1.PersistentVolumeClaimPhase, wants, has string) *corev1.PersistentVolumeClaim {
		c := &corev1.PersistentVolumeClaim{}
		c.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse(wants)}
		c.Status.Phase, c.Status.Capacity = phase, corev1.ResourceList{"storage": resource.MustParse(has)}
		return c
	}
	balanced := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	balanced.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "localhost"}}
	refusedSet := &appsv1.ReplicaSet{Status: appsv1.ReplicaSetStatus{Conditions: []appsv1.ReplicaSetCondition{
		{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: "denied"},
	}}}

	for name, c := range map[string]struct {
		obj  runtime.Object
		want string // phase, reason, and the start of the message
	}{
		"deletion comes first":       {deployment(3, 3, 3, deleting, unobserved), "Terminating Deleting"},
		"then the generation":        {deployment(4, 1, 3, pastDeadline, unobserved), "Progressing NotObserved"},
		"then completeness":          {deployment(3, 3, 3, pastDeadline), "Complete RolledOut 3 of 3"},
		"then failure":               {deployment(4, 1, 3, pastDeadline), "Failed ProgressDeadlineExceeded"},
		"deadline of an old rollout": {deployment(3, 0, 0, pastDeadline), "Progressing DeadlineInDoubt"},
		"deadline with no pods":      {deployment(0, 0, 0, pastDeadline), "Failed ProgressDeadlineExceeded"},
		"deadline over quota": {deployment(3, 0, 3, pastDeadline, overQuota),
			"Failed ProgressDeadlineExceeded the progress deadline was exceeded: 0 of 3 pods are updated: exceeded quota"},
		"over quota": {deployment(0, 0, 0, overQuota), "Progressing ReplicaFailure 0 of 3 pods are updated: exceeded quota"},
		"ReplicaSet not created": {deployment(3, 3, 3, unobserved, noReplicaSet),
			"Progressing NotObserved the controller has not yet seen the latest spec: denied"},
		"paused and complete": {deployment(3, 3, 3, paused), "Complete"},
		"paused midway":       {deployment(4, 1, 3, paused), "Paused Paused"},
		"paused from birth":   {deployment(0, 0, 0, paused), "Paused Paused"},
		"paused and scaling":  {deployment(2, 2, 2, paused), "Progressing Updating"},
		"old pod left":        {deployment(4, 3, 3), "Progressing OldPodsRemain 1 old pod "},
		"scaling down":        {deployment(5, 5, 5), "Progressing ScalingDown 2 surplus pods"},
		"scaled to zero":      {deployment(0, 0, 0, func(d *appsv1.Deployment) { *d.Spec.Replicas = 0 }), "Complete"},
		"replicas unset":      {&appsv1.Deployment{}, "Progressing Updating 0 of 1"},
		"ready is available":  {deployment(3, 3, 3, func(d *appsv1.Deployment) { d.Status.AvailableReplicas = 0 }), "Complete"},
		"ready too briefly": {deployment(3, 3, 3, func(d *appsv1.Deployment) { d.Status.AvailableReplicas, d.Spec.MinReadySeconds = 2, 5 }),
			"Progressing Unavailable 2 of 3"},
		"apps/v1beta2":       {&appsv1beta2.StatefulSet{}, "Progressing Updating"},
		"extensions/v1beta1": {&extensionsv1beta1.Deployment{}, "Progressing Updating"},

		"partition reached":        {statefulSet(3, 1, 3, partitionAt(2)), "Complete PartitionReached"},
		"partition beyond the set": {statefulSet(3, 0, 3, partitionAt(9)), "Complete PartitionReached"},
		"partition, scaling down":  {statefulSet(4, 2, 4, partitionAt(2)), "Progressing ScalingDown"},
		"partition, unready pod":   {statefulSet(3, 1, 2, partitionAt(2)), "Progressing Unavailable"},
		"OnDelete with old pods":   {statefulSet(3, 1, 3, onDelete), "Paused OnDelete 2 old pods"},
		"OnDelete scaling down":    {statefulSet(4, 3, 4, onDelete), "Progressing"},
		"undone with a pod left":   {statefulSet(3, 2, 3, func(s *appsv1.StatefulSet) { s.Status.CurrentRevision = "web-h2" }), "Progressing Updating"},
		"canary undone": {statefulSet(3, 2, 3, partitionAt(2), func(s *appsv1.StatefulSet) { s.Status.CurrentRevision = "web-h2" }),
			"Progressing Updating 2 of 3"},
		"current pods are updated": {statefulSet(3, 0, 3, func(s *appsv1.StatefulSet) { s.Status.CurrentRevision, s.Status.CurrentReplicas = "web-h2", 3 }), "Complete"},
		"Recreate has no partition": {statefulSet(3, 1, 3, partitionAt(2), func(s *appsv1.StatefulSet) { s.Spec.UpdateStrategy.Type = "Recreate" }),
			"Progressing Updating"},

		"no nodes":           {daemonSet(0, 0, 0), "Complete NoNodes it matches no node"},
		"no status at all":   {&appsv1.DaemonSet{}, "Progressing NotObserved"},
		"misscheduled stays": {daemonSet(2, 2, 2, func(d *appsv1.DaemonSet) { d.Status.NumberMisscheduled = 1 }), "Complete RolledOut"},
		"daemon OnDelete":    {daemonSet(3, 2, 3, func(d *appsv1.DaemonSet) { d.Spec.UpdateStrategy.Type = "OnDelete" }), "Paused OnDelete 1 old pod "},

		"ReplicaSet complete": {&appsv1.ReplicaSet{Status: appsv1.ReplicaSetStatus{Replicas: 1, ReadyReplicas: 1}}, "Complete"},
		"ReplicaSet refused":  {refusedSet, "Progressing ReplicaFailure 0 of 1 pods are updated: denied"},

		"job running":   {job(), "Progressing Running"},
		"job finishing": {job(batchv1.JobSuccessCriteriaMet), "Progressing Finishing"},
		"job complete":  {job(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete), "Complete Succeeded"},
		"job doomed":    {job(batchv1.JobFailureTarget), "Failed JobFailed"},
		"job suspended": {suspended, "Paused Suspended"},

		"pod succeeded":   {&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}, "Complete Succeeded"},
		"pod cannot pull": {pod(job(), "p", "", badImage), `Progressing Pending the pod has not started: container "app" cannot pull image "app:2"`},
		"task still runs": {pod(job(), "p", "", ready, func(p *corev1.Pod) { p.Spec.RestartPolicy = "Never" }), "Progressing Running"},
		"pod was changed": {pod(job(), "p", "", ready, func(p *corev1.Pod) { p.Generation, p.Status.ObservedGeneration = 2, 1 }), "Progressing NotObserved"},

		"claim lost":     {claim(corev1.ClaimLost, "1Gi", "1Gi"), "Failed ClaimLost"},
		"claim growing":  {claim(corev1.ClaimBound, "2Gi", "1Gi"), "Progressing Resizing the volume has 1Gi of 2Gi"},
		"claim oversize": {claim(corev1.ClaimBound, "1Gi", "5Gi"), "Complete Bound"},
		"plain service":  {&corev1.Service{}, "Complete Exists"},
		"load balancer":  {balanced, "Complete Ready"},
		"other built-in": {&corev1.Node{Status: corev1.NodeStatus{Phase: "Pending"}}, "Complete Exists"},
		"being deleted":  {&corev1.Secret{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Unix(1, 0))}}, "Terminating"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := rollout.StatusOf(c.obj)
			require.NoError(t, err)
			assert.Regexp(t, "^"+regexp.QuoteMeta(c.want), string(got.Phase)+" "+got.Reason+" "+got.Message)
			same, err := rollout.StatusOf(toUnstructured(t, c.obj))
			require.NoError(t, err)
			assert.Equal(t, got, same)
		})
	}
}

func TestBuiltInKindsThatSayTheyAreNotInEffect(t *testing.T) {
	const readyPod = `{apiVersion: v1, kind: Pod, status: {phase: Running, %s conditions: [{type: Ready, status: "True"}, %s]}}`
	for manifest, want := range map[string]string{
		`{apiVersion: v1, kind: Node, status: {conditions: [{type: Ready, status: Unknown}]}}`:                                      "Progressing NotReady",
		`{apiVersion: v1, kind: Node, status: {conditions: [{type: Ready, status: "True"}]}}`:                                       "Complete Exists",
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, status: {conditions: [{type: AbleToScale, status: "False"}]}}`: "Progressing NotReady",
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}`:                                                               "Complete Exists",
		`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {annotations:
		  {autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"False"}]'}}}`: "Progressing NotReady",
		`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {generation: 2}, status: {observedGeneration: 1}}`:       "Progressing NotObserved",
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {generation: 2}, status: {observedGeneration: 1}}`:       "Progressing NotObserved",
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {generation: 2}, status: {observedGeneration: 1}}`:                "Progressing NotObserved",
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {generation: 2}, status: {observedGeneration: 2}}`:       "Complete Exists",
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {generation: 1}, status: {observedGeneration: 0}}`:                "Complete Exists",
		`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, status: {conditions: [{type: Denied, status: "True"}]}}`: "Failed Failed",
		fmt.Sprintf(readyPod, "", `{type: PodResizePending, status: "True", reason: Infeasible}`):                                       "Progressing Resizing",
		fmt.Sprintf(readyPod, "resize: Infeasible,", ""):                                                                                "Progressing Resizing",
	} {
		u := parse(t, strings.ReplaceAll(manifest, "\t", " "))
		typed, err := fullScheme(t).New(u.GroupVersionKind())
		require.NoError(t, err)
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed))
		typed.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		for _, obj := range []runtime.Object{u, typed} {
			got, err := rollout.StatusOf(obj)
			require.NoError(t, err)
			assert.Equal(t, want, string(got.Phase)+" "+got.Reason, manifest)
		}
	}
}

func TestStatusOfCountsPods(t *testing.T) {
	got, err := rollout.StatusOf(deployment(4, 1, 2))
	require.NoError(t, err)
	assert.Equal(t, []int32{3, 1, 2}, []int32{got.Desired, got.Updated, got.Available})
}

func TestNoServedBuiltInKindIsTakenForACustomResource(t *testing.T) {
	for kind := range fullScheme(t).AllKnownTypes() {
		u := &unstructured.Unstructured{}
		u.SetGroupVersionKind(kind)
		if got, err := rollout.StatusOf(u); err == nil {
			assert.NotEqual(t, rollout.ReasonNoStatus, got.Reason, kind)
		}
	}
}

func TestStatusOfRefusesWhatItCannotRead(t *testing.T) {
	for name, obj := range map[string]runtime.Object{
		"nil":               nil,
		"nil typed":         (*appsv1.Deployment)(nil),
		"nil unstructured":  (*unstructured.Unstructured)(nil),
		"empty":             &unstructured.Unstructured{},
		"no apiVersion":     parse(t, "kind: Deployment"),
		"list":              &appsv1.DeploymentList{},
		"unstructured list": &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "PodList"}},
		"list as an object": parse(t, "{apiVersion: v1, kind: List, items: []}"),
		"metadata":          &metav1.PartialObjectMetadata{},
		"status":            &metav1.Status{},
		"wrong type":        parse(t, "{apiVersion: apps/v1, kind: Deployment, spec: {replicas: many}}"),
		"overflow":          parse(t, "{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 4294967296}}"),
	} {
		_, err := rollout.StatusOf(obj)
		assert.Error(t, err, name)
	}
	_, err := rollout.StatusOf(parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: demo}, status: []}"))
	assert.EqualError(t, err, "judge Deployment demo/web: field status is not an object")
	_, err = rollout.StatusOf(&metav1.PartialObjectMetadata{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestOddFieldsNeverPanicAndCustomResourcesTolerateThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := []any{nil, "", "\x1b[2J", true, int64(-1), 1.5, 1e300, 7, []any{}, []any{nil, "x"}, map[string]any{}, []string{"x"}, map[string]string{}}
	var spoil func(v any) any
	spoil = func(v any) any {
		if random.IntN(12) == 0 {
			return odd[random.IntN(len(odd))]
		}
		switch v := v.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				v[key] = spoil(v[key])
			}
		case []any:
			for i := range v {
				v[i] = spoil(v[i])
			}
		}
		return v
	}
	for _, path := range caseFiles(t) {
		original := parse(t, readFile(t, path))
		for range 100 {
			u := original.DeepCopy()
			for _, key := range []string{"metadata", "spec", "status"} {
				u.Object[key] = spoil(u.Object[key])
			}
			got, _ := rollout.StatusOf(u)
			require.NotContains(t, got.Message, "\x1b")
			if viewer, err := rollout.StatusViewerFor(u.GroupVersionKind().GroupKind()); err == nil {
				line, _, _ := viewer.Status(u, random.Int64N(3))
				require.NotContains(t, line, "\x1b")
			}
			u.SetAPIVersion("example.com/v1")
			got, err := rollout.StatusOf(u)
			require.NoError(t, err)
			require.NotContains(t, got.Message, "\x1b")
		}
	}
}

func TestMessagesAreOneSafeBoundedLine(t *testing.T) {
	failed := job(batchv1.JobFailed)
	failed.Status.Conditions[0].Reason = "not a\x1b word"
	failed.Status.Conditions[0].Message = "a\r\nb \x1b[31m \u009b \u202e \xff é " + strings.Repeat("x", 1<<20)
	got, err := rollout.StatusOf(failed)
	require.NoError(t, err)
	assert.Equal(t, "JobFailed", got.Reason)
	assert.Contains(t, got.Message, `a  b \x1b[31m \u009b \u202e `+"\ufffd é x")
	assert.Less(t, len(got.Message), 2100)
	assert.Equal(t, `ClusterRole a\x1bb`, rollout.Ref{GroupKind: schema.GroupKind{Kind: "ClusterRole"}, Name: "a\x1bb"}.String())
}

func TestConditionIsAlwaysValid(t *testing.T) {
	for _, c := range []struct {
		status rollout.Status
		want   string
	}{
		{rollout.Status{}, "Unknown Unknown"},
		{rollout.Status{Phase: rollout.Complete, Reason: "RolledOut"}, "True RolledOut"},
		{rollout.Status{Phase: rollout.Paused, Reason: "two words"}, "False Paused"},
		{rollout.Status{Phase: rollout.Failed, Reason: "404", Message: strings.Repeat("é", 40000)}, "False Failed"},
	} {
		got := c.status.Condition("WebReady", 7)
		assert.Empty(t, validation.ValidateCondition(got, field.NewPath("c")))
		assert.Equal(t, c.want, string(got.Status)+" "+got.Reason)
		assert.Equal(t, int64(7), got.ObservedGeneration)
	}
}

func BenchmarkStatusOf(b *testing.B) {
	var u unstructured.Unstructured
	require.NoError(b, yaml.Unmarshal([]byte(readFile(b, "testdata/cases/deployment-complete.yaml")), &u))
	for name, obj := range map[string]runtime.Object{"typed": deployment(3, 3, 3), "unstructured": &u} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if s, err := rollout.StatusOf(obj); err != nil || !s.Done() {
					b.Fatal(s, err)
				}
			}
		})
	}
}
