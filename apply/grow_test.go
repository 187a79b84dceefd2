package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
)

func claimOfSize(name, size string) corev1.PersistentVolumeClaim {
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
	return claim
}

func setOfSize(size string) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{claimOfSize("data", size)}
	return set
}

// clusterWithClaim has a set of 1Gi and its claim. It refuses the next update of the set, as a server does when a claim template changes.
func clusterWithClaim(phase corev1.PersistentVolumeClaimPhase) (apply.Cluster, *dynamicfake.FakeDynamicClient) {
	claim := claimOfSize("data-db-0", "1Gi")
	claim.Namespace, claim.Status.Phase = "shop", phase
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme, setOfSize("1Gi"), &claim)
	applytest.Enable(client)
	var refuse sync.Once
	client.PrependReactor("patch", "statefulsets", func(clienttesting.Action) (_ bool, _ runtime.Object, err error) {
		refuse.Do(func() { err = invalid("spec.volumeClaimTemplates", "", "field is immutable") })
		return err != nil, nil, err
	})
	cluster, err := apply.NewCluster(client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), apply.ClusterOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return cluster, client
}

func requestOfClaim(ctx context.Context, cluster apply.Cluster) string {
	claim, err := cluster.Client(&corev1.PersistentVolumeClaim{}, "shop").Get(ctx, "data-db-0", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return claim.(*corev1.PersistentVolumeClaim).Spec.Resources.Requests.Storage().String()
}

func ExampleOptions_growClaims() {
	ctx := context.Background()
	cluster, _ := clusterWithClaim(corev1.ClaimBound) // a fake in which the StatefulSet db has a claim of 1Gi

	db := setOfSize("2Gi")
	result, err := apply.CreateOrUpdate(ctx, apply.ClientFor(ctx, cluster, db, nil), db, apply.Options{FieldManager: "my-operator", GrowClaims: true})
	fmt.Println(result.Action, result.Changed, err)
	fmt.Println("the claim asks for", requestOfClaim(ctx, cluster))
	// Output:
	// Recreated [spec.volumeClaimTemplates] <nil>
	// the claim asks for 2Gi
}

func TestAClaimStaysUnlessItMayAndCanGrow(t *testing.T) {
	for name, tc := range map[string]struct {
		opts         apply.Options
		size         string
		phase        corev1.PersistentVolumeClaimPhase
		err, warning string
		immutable    bool
	}{
		"no option":      {size: "2Gi", err: "Options.GrowClaims", immutable: true},
		"Recreate alone": {opts: apply.Options{Recreate: true}, size: "2Gi", warning: "only new claims"},
		"a smaller size": {opts: apply.Options{GrowClaims: true, Recreate: true}, size: "1Mi", err: `"data" gets smaller`, immutable: true},
		"not bound":      {opts: apply.Options{GrowClaims: true}, size: "2Gi", phase: corev1.ClaimPending, err: `data-db-0 of the template "data"`},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, client := clusterWithClaim(tc.phase)
			db := setOfSize(tc.size)
			tc.opts.FieldManager = "ours"
			result, err := apply.CreateOrUpdate(t.Context(), apply.ClientFor(t.Context(), cluster, db, nil), db, tc.opts)
			if tc.err == "" {
				require.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, tc.err)
				assert.NotContains(t, verbs(client), "delete")
			}
			assert.Equal(t, tc.immutable, errors.Is(err, apply.ErrImmutable))
			assert.Contains(t, result.Warning, tc.warning)
			assert.Equal(t, "1Gi", requestOfClaim(t.Context(), cluster))
		})
	}
}

func TestGrowClaimsRefusesAClientThatReachesNoClaims(t *testing.T) {
	_, client := clusterWithClaim(corev1.ClaimBound)
	sets := apply.Dynamic[*appsv1.StatefulSet](client.Resource(appsv1.SchemeGroupVersion.WithResource("statefulsets")).Namespace("shop"))
	_, err := apply.CreateOrUpdate(t.Context(), sets, setOfSize("2Gi"), apply.Options{FieldManager: "ours", GrowClaims: true})
	assert.ErrorContains(t, err, "reaches no claims")
	assert.NotContains(t, verbs(client), "delete")
}
