package bundle_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const dataClaim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"

// setOwners does what an operator would.
func setOwners(t *testing.T, dependent bundle.Entry, owners ...bundle.Entry) {
	var refs []string
	for _, o := range owners {
		refs = append(refs, fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}`, o.Object.GetAPIVersion(), o.Object.GetKind(), o.Name, o.Object.GetUID()))
	}
	patch(t, dependent, types.MergePatchType, `{"metadata":{"ownerReferences":[`+strings.Join(refs, ",")+`]}}`)
}

func byName(reports ...bundle.Report) map[string]bundle.Entry {
	entries := map[string]bundle.Entry{}
	for _, report := range reports {
		for _, entry := range report.Entries {
			entries[entry.Name] = entry
		}
	}
	return entries
}

// The garbage collector takes nothing whose owners are all there, so these tests need not wait for it.
func TestOwnerOfAMemberThatStaysIsKept(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		owners map[string][]string // "between" and "other" are outside the set
		stay   []string
	}{
		"the claim's owner":           {map[string][]string{"data": {"w"}}, []string{"w"}},
		"the owner of its owner":      {map[string][]string{"data": {"c"}, "c": {"w"}}, []string{"c", "w"}},
		"through a foreign object":    {map[string][]string{"data": {"between"}, "between": {"w"}}, []string{"w"}},
		"one of two leaving owners":   {map[string][]string{"data": {"w", "c"}}, []string{"w"}},
		"none, if another owner does": {map[string][]string{"data": {"w", "other"}}, nil},
		"none, for a cycle":           {map[string][]string{"data": {"between"}, "between": {"other"}, "other": {"between"}}, nil},
		"none, for what is removed":   {map[string][]string{"c": {"w"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			group := ns + ".example.com"
			b := newBundle(t, cluster.Config, ns, "set")
			foreign := mustApply(t, newBundle(t, cluster.Config, ns, "foreign"), read(t, crd(group), core("Secret", "between"), core("Secret", "other")))
			objects := byName(foreign, mustApply(t, b, read(t, dataClaim, widget(group, "w", ""), core("ConfigMap", "c"))))
			for dependent, names := range tc.owners {
				var owners []bundle.Entry
				for _, name := range names {
					owners = append(owners, objects[name])
				}
				setOwners(t, objects[dependent], owners...)
			}
			for _, dryRun := range []bool{true, false} {
				report, err := b.Delete(t.Context(), bundle.DeleteOptions{DryRun: dryRun})
				require.NoError(t, err)
				var skipped []string
				for _, entry := range report.Entries {
					if entry.Action == apply.Skipped {
						skipped = append(skipped, entry.Name)
					}
					assert.Equal(t, dryRun || entry.Action == apply.Skipped, live(t, cluster, entry) != nil, entry.String())
				}
				assert.ElementsMatch(t, append(tc.stay, "data", "oarlock-bundle-set"), skipped)
			}
			report, err := b.Delete(t.Context(), bundle.DeleteOptions{AllowDataLoss: true})
			require.NoError(t, err)
			assert.Equal(t, apply.Deleted, report.Entries[len(report.Entries)-1].Action)
		})
	}
}

func TestPruneKeepsTheOwnerOfAWantedMemberAndItsOperator(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	b, wanted := newBundle(t, cluster.Config, ns, "set"), []string{crd(group), core("Secret", "s")}
	objects := byName(mustApply(t, b, read(t, append(wanted, widget(group, "w", ""), deployment("operator", "operator", "operator"))...)))
	setOwners(t, objects["s"], objects["w"])
	patch(t, objects["w"], types.MergePatchType, `{"metadata":{"finalizers":["example.com/cleanup"]}}`)

	report := byName(mustApply(t, b, read(t, wanted...)))
	assert.Equal(t, "the garbage collector would delete Secret "+ns+"/s with it", report["w"].Message)
	assert.NotNil(t, live(t, cluster, objects["w"]))
	assert.NotNil(t, live(t, cluster, objects["operator"]))
}

func TestOwnerOfANamespaceThatOthersNeedIsKept(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	b := newBundle(t, cluster.Config, ns, "set")
	objects := byName(mustApply(t, b, read(t, core("Namespace", ns+"-own"), "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "+ns+"}}")))
	setOwners(t, objects[ns+"-own"], objects[ns])
	mustApply(t, newBundle(t, cluster.Config, ns+"-own", "tenant"), read(t, core("Secret", "s")))

	report, err := b.Delete(t.Context(), bundle.DeleteOptions{AllowDataLoss: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"ClusterRole " + ns + " Skipped", "Namespace " + ns + "-own Skipped", "ConfigMap oarlock-bundle-set Skipped"}, actions(report))
}

func TestNothingIsPrunedIfAnOwnerCannotBeRead(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	b := newBundle(t, controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/between") {
			return statusResponse(http.StatusForbidden, metav1.StatusReasonForbidden), nil
		}
		return next.RoundTrip(req)
	}), ns, "set")
	objects := byName(mustApply(t, b, read(t, dataClaim, core("ConfigMap", "c"))), mustApply(t, newBundle(t, cluster.Config, ns, "foreign"), read(t, core("Secret", "between"))))
	setOwners(t, objects["data"], objects["between"])
	setOwners(t, objects["between"], objects["c"])
	_, err := b.Delete(t.Context(), bundle.DeleteOptions{})
	assert.ErrorContains(t, err, `read Secret "between"`)
	assert.NotNil(t, live(t, cluster, objects["c"]))
}

func TestBlockerThatOwnsAMemberThatStaysIsNotDeletedEarly(t *testing.T) {
	t.Parallel()
	service := func(name string) string {
		return core("Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: 30044}]}")
	}
	b := newBundle(t, cluster.Config, cluster.Namespace(t), "set")
	objects := byName(mustApply(t, b, read(t, service("old"), dataClaim)))
	setOwners(t, objects["data"], objects["old"])
	_, err := b.Apply(t.Context(), read(t, service("new"), dataClaim), bundle.ApplyOptions{Recreate: true})
	assert.ErrorContains(t, err, "already allocated")
	assert.NotNil(t, live(t, cluster, objects["old"]))
}

func TestBlockerIsNotDeletedEarlyIfAMemberCouldGoWithIt(t *testing.T) {
	t.Parallel()
	for name, nodePort := range map[string]int{"through another owner": 30047, "of a kind that cannot be listed": 30048} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := func(name string) string {
				return core("Service", name, fmt.Sprintf("spec: {type: NodePort, ports: [{port: 80, nodePort: %d}]}", nodePort))
			}
			ns, config := cluster.Namespace(t), cluster.Config
			objects := byName(mustApply(t, newBundle(t, config, ns, "set"), read(t, service("old"), dataClaim)),
				mustApply(t, newBundle(t, config, ns, "foreign"), read(t, core("Secret", "between"))))
			if name == "through another owner" {
				setOwners(t, objects["data"], objects["between"])
				setOwners(t, objects["between"], objects["old"])
			} else {
				setOwners(t, objects["data"], objects["old"])
				config = controlplane.Intercepted(config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
					if strings.HasSuffix(req.URL.Path, "/persistentvolumeclaims") {
						return statusResponse(http.StatusForbidden, metav1.StatusReasonForbidden), nil
					}
					return next.RoundTrip(req)
				})
			}
			_, err := newBundle(t, config, ns, "set").Apply(t.Context(), read(t, service("new"), dataClaim), bundle.ApplyOptions{Recreate: true})
			assert.ErrorContains(t, err, "already allocated")
			assert.NotNil(t, live(t, cluster, objects["old"]))
		})
	}
}

func TestOwnerOfAKindThatCannotBeListedIsNotPruned(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	objects := byName(mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, dataClaim, core("Secret", "owner"))))
	setOwners(t, objects["data"], objects["owner"])
	config := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/persistentvolumeclaims") {
			return statusResponse(http.StatusForbidden, metav1.StatusReasonForbidden), nil
		}
		return next.RoundTrip(req)
	})
	_, err := newBundle(t, config, ns, "set").Delete(t.Context(), bundle.DeleteOptions{})
	assert.Error(t, err)
	assert.NotNil(t, live(t, cluster, objects["owner"]))
}

func TestMemberWhoseOwnerIsBeingDeletedIsNotReportedAsStaying(t *testing.T) {
	t.Parallel()
	for _, owner := range []string{"member", "foreign"} {
		t.Run(owner, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			b := newBundle(t, cluster.Config, ns, "set")
			objects := byName(mustApply(t, b, read(t, dataClaim, core("Secret", "member"))),
				mustApply(t, newBundle(t, cluster.Config, ns, "foreign"), read(t, core("Secret", "foreign"))))
			setOwners(t, objects["data"], objects[owner])
			patch(t, objects[owner], types.MergePatchType, `{"metadata":{"finalizers":["example.com/cleanup"]}}`)
			require.NoError(t, cluster.Client.CoreV1().Secrets(ns).Delete(t.Context(), owner, metav1.DeleteOptions{}))

			report, err := b.Delete(t.Context(), bundle.DeleteOptions{})
			require.ErrorIs(t, err, apply.ErrTerminating)
			assert.ErrorContains(t, byName(report)["data"].Err, "Secret "+owner)

			setOwners(t, objects["data"]) // As the error advises.
			report, err = b.Delete(t.Context(), bundle.DeleteOptions{})
			require.NoError(t, err)
			assert.Equal(t, apply.Skipped, byName(report)["data"].Action)
		})
	}
}
