package main

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"

	"github.com/oarlock-go/oarlock/informer"
)

func owned(name, kind, owner string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}}}
}

func replicaSet(name, deployment string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: owned(name, "Deployment", deployment)}
}

func TestEachPodIsReportedWithItsOwnDeploymentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		namesake := replicaSet("gone-1", "stranger")
		namesake.UID = "another"
		scheme := metadatafake.NewTestScheme()
		require.NoError(t, metav1.AddMetaToScheme(scheme))
		sets := metadatafake.NewSimpleMetadataClient(scheme, replicaSet("web-1", "web"), namesake)
		pods, err := informer.NewInformer(fake.NewSimpleClientset(
			&corev1.Pod{ObjectMeta: owned("web-1-a", "ReplicaSet", "web-1")},
			&corev1.Pod{ObjectMeta: owned("late-1-a", "ReplicaSet", "late-1")},
			&corev1.Pod{ObjectMeta: owned("gone-1-a", "ReplicaSet", "gone-1")},
			&corev1.Pod{ObjectMeta: owned("db-0", "StatefulSet", "web-1")},
		), &corev1.Pod{}, informer.WatchOptions{Packed: true})
		require.NoError(t, err)
		var reports []string
		finder, err := newDeploymentFinder(sets, pods, func(pod types.NamespacedName, deployment string) { reports = append(reports, pod.Name+" "+deployment) })
		require.NoError(t, err)
		go pods.RunWithContext(t.Context())
		go finder.run(t.Context())
		synctest.Wait()
		assert.Equal(t, []string{"web-1-a web"}, reports)

		require.NoError(t, sets.Tracker().Create(appsv1.SchemeGroupVersion.WithResource("replicasets"), replicaSet("late-1", "late"), "shop"))
		synctest.Wait()
		assert.Equal(t, []string{"web-1-a web", "late-1-a late"}, reports)
	})
}

func TestAPodIsLookedAtAgainWhenOnlyItsOwnersUIDOrItsOwnChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheme := metadatafake.NewTestScheme()
		require.NoError(t, metav1.AddMetaToScheme(scheme))
		pod := &corev1.Pod{ObjectMeta: owned("web-1-a", "ReplicaSet", "web-1")}
		pod.OwnerReferences[0].UID = "an earlier web-1"
		client := fake.NewSimpleClientset(pod)
		pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Packed: true})
		require.NoError(t, err)
		reports := 0
		finder, err := newDeploymentFinder(metadatafake.NewSimpleMetadataClient(scheme, replicaSet("web-1", "web")), pods, func(types.NamespacedName, string) { reports++ })
		require.NoError(t, err)
		go pods.RunWithContext(t.Context())
		go finder.run(t.Context())
		synctest.Wait()
		require.Zero(t, reports)
		update := func() {
			_, err := client.CoreV1().Pods("shop").Update(t.Context(), pod, metav1.UpdateOptions{})
			require.NoError(t, err)
			synctest.Wait()
		}

		pod.OwnerReferences[0].UID = "web-1" // the ReplicaSet's namesake has adopted it
		update()
		require.Equal(t, 1, reports)
		pod.UID = "another" // as a list shows a pod that was deleted and created again
		update()
		require.Equal(t, 2, reports)
		pod.Labels = map[string]string{"changed": "yes"}
		update()
		assert.Equal(t, 2, reports)
	})
}

func TestAnEmptyNodeNameIsRefused(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), "", "", "127.0.0.1:0"), "would watch every pod")
}
