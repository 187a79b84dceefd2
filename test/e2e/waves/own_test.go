package waves_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// These tests are about the objects that a run makes for itself: probes, and the key of its Secrets.

const admissionGroup, policiesAndBindings = "admissionregistration.k8s.io", "validatingadmissionpolicies validatingadmissionpolicybindings"

func allow(verbs, resources string, names ...string) rbacv1.PolicyRule {
	group := ""
	if strings.HasPrefix(resources, "validating") {
		group = admissionGroup
	}
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: strings.Fields(verbs), Resources: strings.Fields(resources), ResourceNames: names}
}

// as has the rules, and the rights that the inventory needs. A rule with names must start with a verb that is granted for all names.
func (s set) as(rules ...rbacv1.PolicyRule) set {
	s.config = cluster.NewUser(s.t, append(rules, allow("get list create patch delete", "configmaps"))...).Config
	return s
}

func (s set) probes() (names []string) {
	inventory, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Get(s.t.Context(), "oarlock-bundle-set", metav1.GetOptions{})
	require.NoError(s.t, err)
	for resource := range strings.FieldsSeq(policiesAndBindings + " validatingwebhookconfigurations") {
		list, err := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: admissionGroup, Version: "v1", Resource: resource}).List(s.t.Context(),
			metav1.ListOptions{LabelSelector: "applyset.kubernetes.io/part-of=" + inventory.Labels["applyset.kubernetes.io/id"]})
		require.NoError(s.t, err)
		for _, item := range list.Items {
			if !strings.HasPrefix(item.GetName(), s.ns) {
				names = append(names, item.GetKind()+" "+item.GetName())
			}
		}
	}
	return names
}

// together runs the cases at once, however few the cores, since they mostly wait.
func together(t *testing.T, cases map[string]func(*testing.T, set)) {
	t.Parallel()
	var all sync.WaitGroup
	for name, test := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, newSet(t)) }) })
	}
	all.Wait()
}

// hasty is try with little time for retries.
func (s set) hasty(documents ...string) error {
	b, err := bundle.New(dynamic.NewForConfigOrDie(s.config), cluster.Mapper(), bundle.Options{Name: "set", Namespace: s.ns, RetryFor: patience / 6})
	require.NoError(s.t, err)
	objects, err := bundle.Read(strings.NewReader(strings.Join(documents, "\n---\n")))
	require.NoError(s.t, err)
	_, err = b.Apply(s.t.Context(), objects, plain)
	return err
}

func TestProbeNeitherStaysNorStopsAnUpgrade(t *testing.T) {
	together(t, map[string]func(*testing.T, set){
		"rights by name": func(t *testing.T, s set) {
			s = s.as(allow("list", policiesAndBindings), allow("list get create patch delete", policiesAndBindings, s.ns+"-old", s.ns+"-new"), allow("get list create patch", "secrets"))
			s.apply(plain, s.policy("old", "'bad', 'allowed'"))
			s.awaitRefused("bad")
			s.fails("denied request", plain, s.policy("new", "'bad'"), core("Secret", "bad", "", ""), core("Secret", "allowed", "", ""))
			assert.False(t, s.has("secrets", "bad"))
			assert.True(t, s.has("secrets", "allowed"))
		},
		"no right to delete the new kind": func(t *testing.T, s set) {
			s = s.as(allow("get list create patch delete", policiesAndBindings), allow("get list create patch", "validatingwebhookconfigurations"))
			s.apply(plain, s.policy("old", "'bad'"))
			s.apply(plain, s.deadWebhook("secrets"))
			assert.Empty(t, s.probes())
		},
		"killed in a set without bindings": func(t *testing.T, s set) {
			unbound := func(name string) string { return strings.Split(s.policy(name, "'bad'"), "---")[0] }
			s.apply(plain, unbound("old"))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, _ = s.killedAt(4, cancel, nil).try(ctx, plain, unbound("new"))
			s.apply(plain, unbound("new"))
			assert.Empty(t, s.probes())
		},
		"another guard answers first": func(t *testing.T, s set) {
			s.apply(plain, s.policy("old", "'bad'"))
			theirs := set{t, cluster.Namespace(t), cluster.Config}
			theirs.apply(plain, strings.NewReplacer("Validating", "Mutating", ", UPDATE", "").Replace(s.deadWebhook("secrets, configmaps")))
			s.awaitRefused("any")
			require.NoError(t, s.hasty(s.policy("new", "'bad'")))
			assert.Equal(t, []string{"new"}, s.policies())
		},
		"others' requests, a dry run and Delete": func(t *testing.T, s set) {
			s.apply(plain, s.policy("old", "'bad'"))
			s.apply(bundle.ApplyOptions{DryRun: true}, s.policy("new", "'bad'"), s.deadWebhook("pods"))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			killed := s
			killed.config = controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if ctx.Err() != nil {
					return nil, ctx.Err()
				}
				resp, err := next.RoundTrip(req)
				if req.Method == http.MethodPost && err == nil && resp.StatusCode == http.StatusUnprocessableEntity { // The probe is in force.
					cancel()
				}
				return resp, err
			})
			_, _ = killed.try(ctx, plain, s.policy("new", "'bad'"))
			require.Len(t, s.probes(), 2)
			_, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}}, metav1.CreateOptions{})
			assert.NoError(t, err)
			report, err := s.bundle().Delete(t.Context(), bundle.DeleteOptions{})
			require.NoError(t, err)
			assert.Equal(t, 2, strings.Count(fmt.Sprint(report.Entries), "oarlock-probe-"))
		},
	})
}

func TestKeyNeitherStaysNorStopsARun(t *testing.T) {
	migrate := core("ConfigMap", "migrate", hook("pre-upgrade"), "")
	secret := func(v int) string { return core("Secret", "db", "", fmt.Sprintf("stringData: {password: v%d}", v)) }
	upgrades := func(t *testing.T, s set, more string) {
		s.apply(plain, migrate, secret(1), more)
		assert.Contains(t, s.apply(plain, migrate, secret(1), more), "migrate:Skipped")
		assert.Contains(t, s.apply(plain, migrate, secret(2), more), "migrate:Created")
		assert.Contains(t, s.apply(plain, migrate, secret(2), more), "migrate:Skipped")
		s.apply(plain, secret(2), more)
		assert.False(t, s.has("secrets", "oarlock-bundle-set"))
	}
	together(t, map[string]func(*testing.T, set){
		"rights by name": func(t *testing.T, s set) {
			upgrades(t, s.as(allow("list", "secrets"), allow("list get create patch delete", "secrets", "db")), "")
		},
		"no right to delete Secrets": func(t *testing.T, s set) { upgrades(t, s.as(allow("get list create patch", "secrets")), "") },
		"rights by name, and a Secret that its policy deletes": func(t *testing.T, s set) {
			spent := core("Secret", "token", hook("pre-install,pre-upgrade")+", helm.sh/hook-delete-policy: hook-succeeded", "")
			upgrades(t, s.as(allow("list", "secrets"), allow("list get create patch delete", "secrets", "db", "token")), spent)
		},
		"a full quota": func(t *testing.T, s set) {
			quota := core("ResourceQuota", "q", "", "spec: {hard: {secrets: 1}}")
			s.apply(plain, secret(1))
			s.apply(plain, secret(1), quota)
			s.awaitRefused("any")
			s.apply(plain, migrate, secret(1), quota, version(1))
			assert.Contains(t, s.apply(plain, migrate, secret(1), quota, version(1)), "migrate:Skipped")
		},
		"the set's webhook for Secrets is starting": func(t *testing.T, s set) {
			s.config = controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "webhookconfigurations") {
					defer s.awaitRefused("any")
				}
				return next.RoundTrip(req)
			})
			require.NoError(t, s.hasty(migrate, secret(1), s.deadWebhook("secrets")))
			assert.True(t, s.has("secrets", "oarlock-bundle-set"))
		},
		"its namespace leaves the set": func(t *testing.T, s set) {
			far := newSet(t)
			there := strings.Replace(secret(1), "name: db", "name: db, namespace: "+far.ns, 1)
			s.apply(bundle.ApplyOptions{DryRun: true}, migrate, there)
			assert.False(t, far.has("secrets", "oarlock-bundle-set"))
			s.apply(plain, migrate, there)
			assert.True(t, far.has("secrets", "oarlock-bundle-set"))
			s.apply(plain, migrate, secret(1))
			assert.False(t, far.has("secrets", "oarlock-bundle-set"))
		},
	})
}
