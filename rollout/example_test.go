package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/rollout"
)

func ExampleStatusOf() {
	web := &appsv1.Deployment{
		Spec:   appsv1.DeploymentSpec{Replicas: new(int32(2))},
		Status: appsv1.DeploymentStatus{Replicas: 5, UpdatedReplicas: 5, AvailableReplicas: 5},
	}
	status, err := rollout.StatusOf(web)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Done(), status.Reason)
	fmt.Println(status)
	// Output:
	// false ScalingDown
	// Progressing: 3 surplus pods still to be removed
}

func ExampleStatus_Condition() {
	claim := &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}
	status, err := rollout.StatusOf(claim)
	if err != nil {
		log.Fatal(err)
	}

	// These two belong to the custom resource that owns the claim.
	var conditions []metav1.Condition
	const generation = 4

	meta.SetStatusCondition(&conditions, status.Condition("StorageReady", generation))
	fmt.Println(conditions[0].Type, conditions[0].Status, conditions[0].Reason)
	// Output: StorageReady True Bound
}

func ExampleStatusOfAll() {
	children := []rollout.Object{
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "db"}},
		&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "data"}},
	}
	status, err := rollout.StatusOfAll(children, rollout.StatusOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Done(), status.Reason == rollout.ReasonPending)
	fmt.Println(status.Message)
	// Output:
	// false true
	// PersistentVolumeClaim demo/data: the claim is not bound to a volume
}

func ExampleExplainPods() {
	web := deployment(4, 1, 3)                                                // what your write returned
	cached := []corev1.Pod{*pod(replicaSet(web, 2), "web-a", "h2", badImage)} // any pods that you have at hand

	why, err := rollout.ExplainPods(web, cached)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(why)
	// Output: pod web-a: container "app" cannot pull image "app:2": ImagePullBackOff
}

func ExampleWaitDeleted() {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "demo", Name: "data", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{"kubernetes.io/pvc-protection"},
	}}
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme, claim)
	mapper := testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := rollout.WaitDeleted(ctx, client, mapper, []rollout.Object{claim}, rollout.WaitDeletedOptions{
		Progress: func(ref rollout.Ref, s rollout.Status) {
			fmt.Printf("%s: %s\n", ref, s.Message)
			if !s.Done() { // play the controller that lets the claim go
				_ = client.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "demo", "data")
			}
		},
	})
	fmt.Println(err)
	// Output:
	// PersistentVolumeClaim demo/data: it is being deleted: held by the finalizer kubernetes.io/pvc-protection
	// PersistentVolumeClaim demo/data: it is gone
	// <nil>
}

func ExampleStatusViewerFor() {
	viewer, err := rollout.StatusViewerFor(schema.GroupKind{Group: "apps", Kind: "Deployment"})
	if err != nil {
		log.Fatal(err)
	}
	line, done, err := viewer.Status(&unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"name": "web"},
		"spec":     map[string]any{"replicas": int64(3)},
		"status":   map[string]any{"replicas": int64(4), "updatedReplicas": int64(1)},
	}}, 0)
	fmt.Print(line)
	fmt.Println(done, err)
	// Output:
	// Waiting for deployment "web" rollout to finish: 1 out of 3 new replicas have been updated...
	// false <nil>
}

func ExampleWait() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	deployments := fake.NewClientset().AppsV1().Deployments("demo")
	written, _ := deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metav1.CreateOptions{})

	_, err := rollout.Wait(ctx, deployments, written, rollout.WaitOptions{
		Progress: func(status rollout.Status) {
			fmt.Println(status)
			// A fake has no controller, so play its part.
			web := written.DeepCopy()
			web.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
			_, _ = deployments.UpdateStatus(ctx, web, metav1.UpdateOptions{})
		},
	})
	fmt.Println(err)
	// Output:
	// Progressing: 0 of 1 pods are updated
	// Complete: 1 of 1 pods are updated and available
	// <nil>
}

func ExampleWaitAll() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	written := []runtime.Object{
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "settings"}},
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "web"}},
		&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "migrate"},
			Status:     corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"},
		},
	}
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme, written...)
	mapper := testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)

	report, err := rollout.WaitAll(ctx, client, mapper, written, rollout.WaitAllOptions{})
	fmt.Println("failed:", errors.Is(err, rollout.ErrFailed))
	for _, o := range report.Outstanding() {
		fmt.Printf("%s is %s\n", o.Ref, o.Status)
	}
	// Output:
	// failed: true
	// Deployment demo/web is Progressing: 0 of 1 pods are updated
	// Pod demo/migrate is Failed: the pod failed: Evicted
}

// stuckCluster has a Deployment whose second revision has a bad image.
func stuckCluster() (*fake.Clientset, *appsv1.Deployment) {
	web := deployment(5, 2, 3)
	latest := replicaSet(web, 2)
	return fake.NewClientset(web, replicaSet(web, 1), latest, pod(latest, "a", "h2", badImage), pod(latest, "b", "h2", badImage)), web
}

func ExampleExplain() {
	client, web := stuckCluster() // a fake in which revision 2 of web has a bad image

	explanation, err := rollout.Explain(context.Background(), client, web)
	if err != nil {
		log.Fatal(err)
	}
	for _, cause := range explanation.Causes {
		fmt.Println(cause.Reason, cause.Pods, cause.Hopeless)
		fmt.Println(cause)
	}
	// Output:
	// ImagePull [a b] true
	// 2 pods: container "app" cannot pull image "app:2": ImagePullBackOff
}

func ExampleHistory() {
	client, web := stuckCluster() // a fake in which revision 2 of web has a bad image

	history, err := rollout.History(context.Background(), client, web)
	if err != nil {
		log.Fatal(err)
	}
	for _, revision := range history {
		fmt.Println(revision.Number, revision.Template.Spec.Containers[0].Image, revision.Current)
	}
	// Output:
	// 1 app:1 false
	// 2 app:2 true
}

func ExampleUndo() {
	client, web := stuckCluster() // a fake in which revision 2 of web has a bad image

	change, err := rollout.Undo(context.Background(), client, web, rollout.UndoOptions{})
	if err != nil {
		log.Fatal(err)
	}
	// On a real cluster, now pass change.Object to Wait.
	fmt.Println(change.Object.(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Image)
	// Output: app:1
}

func ExampleRestart() {
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "web"}}

	change, err := rollout.Restart(context.Background(), fake.NewClientset(web), web, rollout.ChangeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for annotation := range change.Object.(*appsv1.Deployment).Spec.Template.Annotations {
		fmt.Println(annotation)
	}
	// Output: kubectl.kubernetes.io/restartedAt
}

func ExamplePause() {
	client, web := stuckCluster() // a fake in which revision 2 of web has a bad image

	change, err := rollout.Pause(context.Background(), client, web, rollout.ChangeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rollout.StatusOf(change.Object))
	// Output: Paused: the rollout is paused: 2 of 3 pods are updated <nil>
}

func ExampleResume() {
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "web"}, Spec: appsv1.DeploymentSpec{Paused: true}}
	client := fake.NewClientset(web)

	for range 2 {
		change, err := rollout.Resume(context.Background(), client, web, rollout.ChangeOptions{})
		fmt.Println(change.Changed, err)
	}
	// Output:
	// true <nil>
	// false <nil>
}
