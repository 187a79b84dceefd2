package selector_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func serverAtLeast(t *testing.T, c *controlplane.Cluster, minor uint) bool {
	t.Helper()
	server, err := c.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MajorMinor(1, minor))
}

// candidateFields are the fields of every kind, and some that look as if they might work.
func candidateFields(t *testing.T, c *controlplane.Cluster) []string {
	t.Helper()
	data, err := os.ReadFile("../../../selector/testdata/fields.json")
	require.NoError(t, err)
	var kinds []struct{ Fields []string }
	require.NoError(t, json.Unmarshal(data, &kinds))
	names := sets.New("name", "metadata.uid", "status.succeeded", " metadata.name", "spec.color", "spec.size", "spec.lit")
	for _, kind := range kinds {
		names.Insert(kind.Fields...)
	}
	if !serverAtLeast(t, c, 37) {
		names.Delete("spec.pool.name")
	}
	return sets.List(names)
}

// comparison puts the same selectors to the server and to Matches, on one state of a resource.
type comparison struct {
	client   dynamic.ResourceInterface
	list     *unstructured.UnstructuredList
	typed    []runtime.Object // nil for a kind without a Go type
	matches  func(selector.Selector, runtime.Object) (bool, error)
	values   map[string][]string // of each field that the kind has
	outcomes map[string]int
}

func newComparison(t *testing.T, c *controlplane.Cluster, r served) *comparison {
	t.Helper()
	cmp := &comparison{
		client: c.Dynamic.Resource(r.GroupVersionResource), matches: selector.Selector.Matches,
		values: map[string][]string{}, outcomes: map[string]int{},
	}
	fieldsOf := selector.FieldsOf
	if r.Group == "example.com" {
		custom := selector.CustomResource{Namespaced: r.namespaced, SelectableFields: []string{".spec.color", ".spec.size", ".spec.lit"}}
		cmp.matches, fieldsOf = custom.Matches, custom.FieldsOf
	}
	var err error
	cmp.list, err = cmp.client.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.NotEmpty(t, cmp.list.Items, "testdata needs an object of this resource")
	for _, item := range cmp.list.Items {
		set, err := fieldsOf(&item)
		require.NoError(t, err)
		for field, value := range set {
			cmp.values[field] = append(cmp.values[field], value)
		}
		if typed, err := scheme.Scheme.New(item.GroupVersionKind()); err == nil {
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, typed))
			cmp.typed = append(cmp.typed, typed)
		}
	}
	return cmp
}

func (c *comparison) onServer(t *testing.T, opts metav1.ListOptions) (picked []string, err error) {
	opts.ResourceVersion, opts.ResourceVersionMatch = c.list.GetResourceVersion(), metav1.ResourceVersionMatchExact
	list, err := c.client.List(t.Context(), opts)
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		picked = append(picked, string(item.GetUID()))
	}
	return picked, nil
}

func (c *comparison) onClient(t *testing.T, label, field string) (picked []string, err error) {
	s, err := selector.Parse(label, field)
	if err != nil {
		return nil, err
	}
	for i, item := range c.list.Items {
		matches, err := c.matches(s, &item)
		if c.typed != nil {
			typedMatches, typedErr := c.matches(s, c.typed[i])
			require.Equal(t, matches, typedMatches, s)
			require.Equal(t, err, typedErr, s)
		}
		if err != nil {
			return nil, err
		}
		if matches {
			picked = append(picked, string(item.GetUID()))
		}
	}
	return picked, nil
}

func (c *comparison) check(t *testing.T, label, field string) {
	t.Helper()
	want, serverErr := c.onServer(t, metav1.ListOptions{LabelSelector: label, FieldSelector: field})
	got, err := c.onClient(t, label, field)
	if serverErr != nil {
		assert.True(t, apierrors.IsBadRequest(serverErr) && apierrors.IsBadRequest(err), "%q %q: server: %v; client: %v", label, field, serverErr, err)
		c.outcomes["refused"]++
		return
	}
	assert.NoError(t, err, "%q %q", label, field)
	assert.ElementsMatch(t, want, got, "%q %q", label, field)
	c.outcomes[map[bool]string{true: "none", false: "some"}[len(want) == 0]]++
}

func (c *comparison) randomSelector(r *rand.Rand, known, candidates []string) (label, field string) {
	var labelTerms, fieldTerms []string
	for range r.IntN(3) {
		term := pick(r, "app", "!app", "app=web", "app==db", "app!=web", "app=", " app in (web, db)", "app notin (web,)", "rank>2", "rank<2", "!other")
		if r.IntN(20) == 0 {
			term = pick(r, "app in web", "app=a b", "rank>x", "-app", "")
		}
		labelTerms = append(labelTerms, term)
	}
	for range r.IntN(3) {
		name := pick(r, known...)
		term := name + pick(r, "=", "==", "!=", "!=") + fields.EscapeValue(pick(r, append([]string{"", "True", "../x"}, c.values[name]...)...))
		if r.IntN(10) == 0 {
			term = pick(r, pick(r, candidates...)+"=", name, name+"=a=b", name+`=\a`, name+" in (a)", name+"!!=", "=", "=a", "")
		}
		fieldTerms = append(fieldTerms, term)
	}
	return strings.Join(labelTerms, ","), strings.Join(fieldTerms, ",")
}

func compareWithServer(t *testing.T, c *controlplane.Cluster, r served, candidates []string) {
	cmp := newComparison(t, c, r)
	for _, field := range candidates {
		cmp.check(t, "", field+"=")
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(cmp.values)), func(f string) bool { return !slices.Contains(candidates, f) })
	if !slices.ContainsFunc(known, func(f string) bool { return !strings.HasPrefix(f, "metadata.") }) {
		return
	}
	for _, field := range known {
		for value := range sets.New(cmp.values[field]...) {
			cmp.check(t, "", field+"="+fields.EscapeValue(value))
		}
	}
	clear(cmp.outcomes)
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		label, field := cmp.randomSelector(random, known, candidates)
		cmp.check(t, label, field)
	}
	t.Log("random selectors:", cmp.outcomes)
	assert.GreaterOrEqual(t, min(cmp.outcomes["refused"], cmp.outcomes["none"], cmp.outcomes["some"]), 10)
}

func TestMatchesAgreesWithTheServer(t *testing.T) {
	createFixtures(t, cluster)
	candidates := candidateFields(t, cluster)
	for _, r := range storedResources(t, cluster) {
		t.Run(r.GroupResource().String(), func(t *testing.T) { compareWithServer(t, cluster, r, candidates) })
	}
}

func TestKindsThatAreNotServedByDefault(t *testing.T) {
	c, err := controlplane.Start(t.Context(), controlplane.Options{
		APIServerOnly:  true,
		APIServerFlags: []string{"--feature-gates=AllAlpha=true,AllBeta=true", "--runtime-config=api/all=true"},
	})
	require.NoError(t, err)
	defer c.Stop()
	createFixtures(t, c)
	for _, r := range storedResources(t, c) {
		if r.Resource == "clustertrustbundles" || r.Resource == "podcertificaterequests" {
			t.Run(r.Resource, func(t *testing.T) {
				if r.Resource == "clustertrustbundles" {
					c.SkipUnlessServed(t, r.GroupResource().WithVersion("v1beta1"))
				}
				compareWithServer(t, c, r, candidateFields(t, c))
				compareKeys(t, c, dialEtcd(t, c), r)
			})
		}
	}
}

func TestApplyToSelectsOnlyWhatItSays(t *testing.T) {
	createFixtures(t, cluster)
	for _, tc := range []struct {
		selector selector.Selector
		want     []string
	}{
		{selector.ForName(`a,b=c\`), []string{`a,b=c\`}},
		{selector.ForName("admin,metadata.name=admin"), nil},
		{selector.ForName(""), nil},
		{selector.ForName("admin").And(selector.ForName("view")), nil},
		{selector.Selector{Labels: labels.Nothing()}, nil},
		{selector.Selector{Fields: fields.Nothing()}, nil},
	} {
		var opts metav1.ListOptions
		require.NoError(t, tc.selector.ApplyTo(&opts))
		list, err := cluster.Client.RbacV1().ClusterRoles().List(t.Context(), opts)
		require.NoError(t, err)
		var got []string
		for _, role := range list.Items {
			got = append(got, role.Name)
		}
		assert.Equal(t, tc.want, got, tc.selector)
	}
}
