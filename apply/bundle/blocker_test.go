package bundle_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply/bundle"
)

// clusterWithClashingIngress has the member "old", and refuses any other Ingress while that exists, as an ingress controller's webhook does.
func clusterWithClashingIngress(t *testing.T, old string) *cluster {
	c := newCluster(t)
	c.apply(old)
	c.PrependReactor("patch", "ingresses", func(clienttesting.Action) (bool, runtime.Object, error) {
		_, err := c.Tracker().Get(resourceOf("Ingress"), "default", "old")
		return err == nil, nil, apierrors.NewBadRequest(`admission webhook "ingress.example.com" denied the request: host "shop" is taken by ingress default/old`)
	})
	return c
}

func TestClashingIngressGoesEarlyOnlyIfItIsLeavingAndRecreateIsSet(t *testing.T) {
	for name, test := range map[string]struct {
		old     string
		opts    bundle.ApplyOptions
		message string
	}{
		"without Recreate": {"Ingress old", bundle.ApplyOptions{}, "Ingress default/old holds it"},
		"without pruning":  {"Ingress old", bundle.ApplyOptions{Recreate: true, SkipPrune: true}, "denied the request"},
		"marked as kept":   {"Ingress old" + keep, bundle.ApplyOptions{Recreate: true}, "denied the request"},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := clusterWithClashingIngress(t, test.old)
			_, err := c.try(test.opts, "Ingress new")
			assert.ErrorContains(t, err, test.message, name)
			assert.NotNil(t, c.get("Ingress default/old"), name)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		c := clusterWithClashingIngress(t, "Ingress old")
		report, err := c.try(bundle.ApplyOptions{Recreate: true}, "Ingress new")
		require.NoError(t, err)
		assert.Equal(t, []string{"Ingress default/new: created", "Ingress default/old: deleted"}, report)
	})
}

func TestBlockerThatTheSetNamesUnderAnUnservedVersionStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clusterWithClashingIngress(t, "Ingress old")
		outdated := c.object("Ingress old")
		outdated.SetAPIVersion("extensions/v1beta1")
		_, err := c.bundle("shop").Apply(t.Context(), append(c.objects("Ingress new"), outdated), bundle.ApplyOptions{Recreate: true})
		assert.ErrorContains(t, err, "denied the request")
		assert.NotNil(t, c.get("Ingress default/old"))
	})
}

func TestCRDThatIsNeverEstablishedSaysWhy(t *testing.T) {
	const ref = "CustomResourceDefinition widgets.example.com"
	for _, condition := range []string{"Established", "NamesAccepted"} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t)
			stuck := c.object(ref, "  uid: crd-1", widgetCRD, "status: {conditions: [{type: "+condition+", status: 'False', message: the cause}]}")
			written := false
			c.PrependReactor("*", "customresourcedefinitions", func(action clienttesting.Action) (bool, runtime.Object, error) {
				written = written || action.GetVerb() == "patch"
				return written && action.GetVerb() != "list", stuck.DeepCopy(), nil
			})
			_, err := c.try(bundle.ApplyOptions{}, ref+"\n"+widgetCRD)
			assert.ErrorContains(t, err, ": the cause", condition)
		})
	}
}
