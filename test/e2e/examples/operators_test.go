package examples_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// TestOperators gives both operators the same work, with only the permissions in their manifests.
func TestOperators(t *testing.T) {
	t.Parallel()
	operator, managed := controlplane.BuildExample(t, "operator"), controlplane.BuildExample(t, "controllerruntime")
	testCommandLine(t, operator)
	testCommandLine(t, managed)
	exits(t, 1, "websites", operator, "-kubeconfig", cluster.Kubeconfig)
	exits(t, 1, `no matches for kind "Website"`, managed, "-kubeconfig", cluster.Kubeconfig, "-leader-election-namespace=default")

	crd, err := os.ReadFile(examples + "operator/crd.yaml")
	require.NoError(t, err)
	websites, err := cluster.InstallCRD(t.Context(), string(crd))
	require.NoError(t, err)
	kubectl(t, "apply", "-f", examples+"operator/rbac.yaml")

	t.Run("operator", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, websites)
		args := []string{"-kubeconfig", s.kubeconfig(), "-namespace", s.ns}
		first := start(t, operator, args...)
		s.testConverges()
		s.testQuietAfter(func() {
			first.stop(t)
			start(t, operator, args...)
		})
		s.testLeavesOthersAlone()
		s.testDelete()
	})

	t.Run("controllerruntime", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, websites).withLeaderElection()
		args := []string{"-kubeconfig", s.kubeconfig(), "-namespace", s.ns, "-leader-election-namespace", s.ns}
		leader := start(t, managed, args...)
		leader.awaitOutput(t, "Starting workers")
		standby := start(t, managed, args...)
		standby.awaitOutput(t, "ttempting to acquire leader lease")
		s.testConverges()
		assert.NotContains(t, standby.output(), "Starting workers")

		holder := func() string {
			lease, err := cluster.Client.CoordinationV1().Leases(s.ns).Get(t.Context(), "website-operator", metav1.GetOptions{})
			require.NoError(t, err)
			return *lease.Spec.HolderIdentity
		}
		before := holder()
		s.testQuietAfter(func() {
			leader.stop(t)
			standby.awaitOutput(t, "Starting workers")
		})
		assert.NotEqual(t, before, holder())
		s.testLeavesOthersAlone()
		s.testDelete()
		assert.NotContains(t, leader.output()+standby.output(), "forbidden")

		// The program runs the Database controller too once its CRD exists, so this comes last.
		testDatabase(t, managed, newSite(t, websites).withLeaderElection())
	})
}

func (s *site) withLeaderElection() *site {
	s.kubectl("apply", "-f", examples+"controllerruntime/rbac.yaml")
	s.kubectl("create", "rolebinding", "election", "--role=website-leader-election", "--serviceaccount="+s.ns+":default")
	return s
}
