package waves_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func (s set) policy(name, forbidden string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s-%[2]s}, spec: {validations: [{expression: "!(object.metadata.name in [%[3]s])"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s-%[2]s}, spec: {policyName: %[1]s-%[2]s,
  validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}`, s.ns, name, forbidden)
}

func (s set) awaitRefused(secret string) {
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		_, err := cluster.Client.CoreV1().Secrets(s.ns).Create(s.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.Error(c, err)
	}, patience, tick)
}

func TestGuardGoesOnlyOnceItsSuccessorIsInForce(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(set) string{
		"renamed": func(s set) string { return s.policy("new", "'bad'") },
		"moved":   func(s set) string { return s.policy("new", "'bad'") + "\n---\n" + s.policy("old", "'other'") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSet(t)
			s.apply(plain, s.policy("old", "'bad', 'allowed'"))
			s.awaitRefused("bad")
			s.fails("denied request", plain, next(s), core("Secret", "bad", "", ""), core("Secret", "allowed", "", ""))
			assert.False(t, s.has("secrets", "bad"))
			assert.True(t, s.has("secrets", "allowed"))
		})
	}
	t.Run("invalid", func(t *testing.T) {
		t.Parallel()
		s := newSet(t)
		s.apply(plain, s.policy("old", "'bad'"))
		s.awaitRefused("bad")
		s.fails("may take its place, has failed", plain, strings.Replace(s.policy("new", "'bad'"), " in ", " within ", 1), core("Secret", "bad", "", ""))
		assert.False(t, s.has("secrets", "bad"))
	})
}

func TestQuotaOfALaterWaveIsRaisedInTime(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	quota := func(n int) string {
		return core("ResourceQuota", "q", "", fmt.Sprintf("spec: {hard: {secrets: %d}}", n))
	}
	s.apply(plain, quota(0))
	s.awaitRefused("probe")
	assert.Equal(t, "s:Created q:Updated", s.apply(plain, quota(5), core("Secret", "s", hook("pre-upgrade"), "")))
}

// deadWebhook refuses every write to the resources in the set's namespace, since its Service does not exist.
func (s set) deadWebhook(resources string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: %[1]s.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: down}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]}]}`, s.ns, resources)
}

// slowToLoad stands for a server that learns of new objects of one resource late. It accepts
// each write to that resource at once, and shows it to a read, but the writes take effect in their order once lag has passed since the first.
func (s set) slowToLoad(resource string, lag time.Duration) set {
	held := make(chan func(), 100)
	var stored sync.Map // what a read of each held object gives
	load := func() {
		for s.t.Context().Err() == nil {
			select {
			case write := <-held:
				write()
			case <-s.t.Context().Done():
			}
		}
	}
	start := sync.OnceFunc(func() { time.AfterFunc(lag, load) })
	s.config = controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if body, ok := stored.Load(req.URL.Path); ok && req.Method == http.MethodGet {
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body.([]byte)))}, nil
		}
		if !strings.Contains(req.URL.Path, "/"+resource) || req.Method == http.MethodGet || req.URL.Query().Has("dryRun") || req.Method == http.MethodDelete {
			return next.RoundTrip(req)
		}
		late, trial := req.Clone(s.t.Context()), req.Clone(req.Context())
		late.Body, _ = req.GetBody()
		trial.URL.RawQuery += "&dryRun=All"
		resp, err := next.RoundTrip(trial)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		resp.Body = io.NopCloser(bytes.NewReader(body))
		stored.Store(req.URL.Path, body)
		start()
		held <- func() {
			defer stored.Delete(late.URL.Path)
			if resp, err := next.RoundTrip(late); err == nil {
				resp.Body.Close()
			}
		}
		return resp, err
	})
	return s
}

func (s set) policies() (names []string) {
	list, err := cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	var id string
	for _, policy := range list.Items {
		if strings.HasPrefix(policy.Name, s.ns+"-") {
			id = policy.Labels["applyset.kubernetes.io/part-of"]
		}
	}
	for _, policy := range list.Items {
		if policy.Labels["applyset.kubernetes.io/part-of"] == id {
			names = append(names, strings.TrimPrefix(policy.Name, s.ns+"-"))
		}
	}
	return names
}

func TestGuardOutlastsASuccessorThatLoadsLate(t *testing.T) {
	t.Parallel()
	const bindings, lag = "validatingadmissionpolicybindings", 5 * time.Second
	guarded := func(t *testing.T) set {
		t.Parallel()
		s := newSet(t)
		s.apply(plain, s.policy("old", "'bad', 'allowed'"))
		s.awaitRefused("bad")
		return s
	}
	t.Run("in the way", func(t *testing.T) {
		s := guarded(t)
		s.slowToLoad(bindings, lag).fails("denied request", plain, s.policy("new", "'bad'"), core("Secret", "bad", "", ""), core("Secret", "allowed", "", ""))
		assert.False(t, s.has("secrets", "bad"))
		assert.True(t, s.has("secrets", "allowed"))
		assert.Equal(t, []string{"new"}, s.policies())
	})
	t.Run("pruned", func(t *testing.T) {
		s := guarded(t)
		s.slowToLoad(bindings, lag).apply(plain, s.policy("new", "'bad'"))
		_, err := cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(t.Context(), s.ns+"-new", metav1.GetOptions{})
		assert.NoError(t, err)
		assert.Equal(t, []string{"new"}, s.policies())
	})
	t.Run("by a webhook", func(t *testing.T) {
		s := guarded(t)
		s.slowToLoad("validatingwebhookconfigurations", lag).apply(plain, s.deadWebhook("secrets"))
		_, err := cluster.Client.CoreV1().Secrets(s.ns).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})
		assert.ErrorContains(t, err, s.ns+".example.com")
	})
	t.Run("killed before its probe has gone", func(t *testing.T) {
		s := guarded(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := s.killedAt(5, cancel, nil).try(ctx, plain, s.policy("new", "'bad'")) // two members, the revision, and the probe's two parts
		require.Error(t, err)
		require.Len(t, s.policies(), 3)
		s.apply(plain, s.policy("new", "'bad'"))
		assert.Equal(t, []string{"new"}, s.policies())
	})
	t.Run("never", func(t *testing.T) {
		s := guarded(t)
		b, err := bundle.New(dynamic.NewForConfigOrDie(s.slowToLoad(bindings, time.Hour).config), cluster.Mapper(), bundle.Options{Name: "set", Namespace: s.ns, RetryFor: lag})
		require.NoError(t, err)
		objects, err := bundle.Read(strings.NewReader(s.policy("new", "'bad'") + "\n---\n" + core("Secret", "bad", "", "")))
		require.NoError(t, err)
		_, err = b.Apply(t.Context(), objects, plain)
		assert.ErrorContains(t, err, "was not seen in force")
		assert.False(t, s.has("secrets", "bad"))
		assert.Equal(t, []string{"new", "old"}, s.policies())
	})
}

func TestRenamedQuotaGoesOnlyOnceTheNewOneCounts(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	quota := func(name string) string { return core("ResourceQuota", name, "", "spec: {hard: {secrets: 0}}") }
	s.apply(plain, quota("old"))
	s.awaitRefused("probe")
	s.slowToLoad("resourcequotas", 5*time.Second).fails("quota: new", plain, quota("new"), core("Secret", "s", "", ""))
	assert.False(t, s.has("secrets", "s"))
}
