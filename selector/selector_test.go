package selector_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/selector"
)

func parse(t *testing.T, label, field string) selector.Selector {
	t.Helper()
	s, err := selector.Parse(label, field)
	require.NoError(t, err)
	return s
}

func pod(name, node, app string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

func TestStringIsStable(t *testing.T) {
	for want, s := range map[string]selector.Selector{
		`everything`:                       {},
		`nothing`:                          selector.ForName("a").And(selector.Selector{Fields: fields.Nothing()}),
		`fields "a=1,b=2,c=3,d=4"`:         {Fields: fields.SelectorFromSet(fields.Set{"d": "4", "c": "3", "b": "2", "a": "1"})},
		`labels "a!=x,a=y,b in (1,2)"`:     parse(t, "b in (2,1), a==y, a=y, a!=x", ""),
		`fields "metadata.name=\x1b[2J"`:   selector.ForName("\x1b[2J"),
		`labels "a" and fields "type=tls"`: parse(t, "a", "type==tls"),
	} {
		assert.Equal(t, want, s.String())
		assert.Equal(t, want == "everything", s.Empty(), want)
	}
}

func TestApplyToANDsWithWhatIsThere(t *testing.T) {
	opts := metav1.ListOptions{LabelSelector: "tier=db", FieldSelector: "spec.nodeName=b", Limit: 5}
	s := selector.ForNode("a").And(selector.ForNamespace("shop"), parse(t, "app=web", ""))
	for range 2 {
		require.NoError(t, s.ApplyTo(&opts))
		assert.Equal(t, metav1.ListOptions{
			LabelSelector: "app=web,tier=db",
			FieldSelector: "metadata.namespace=shop,spec.nodeName=a,spec.nodeName=b",
			Limit:         5,
		}, opts)
	}
}

func TestApplyToEscapesFieldValues(t *testing.T) {
	var opts metav1.ListOptions
	require.NoError(t, selector.ForName(`a,b=c\`).ApplyTo(&opts))
	assert.Equal(t, `metadata.name=a\,b\=c\\`, opts.FieldSelector)
}

func TestApplyToNeverSendsNothingAsEverything(t *testing.T) {
	absent, err := metav1.LabelSelectorAsSelector(nil)
	require.NoError(t, err)
	for name, s := range map[string]selector.Selector{
		"labels":            {Labels: labels.Nothing()},
		"nil LabelSelector": {Labels: absent},
		"fields":            {Fields: fields.Nothing()},
		"nested":            {Fields: fields.AndSelectors(fields.OneTermEqualSelector("metadata.name", "a"), fields.AndSelectors(fields.Nothing()))},
		"through And":       selector.ForName("a").And(selector.Selector{Labels: labels.Nothing()}),
	} {
		t.Run(name, func(t *testing.T) {
			var opts metav1.ListOptions
			require.NoError(t, s.ApplyTo(&opts))
			require.NoError(t, selector.ForNamespace("shop").ApplyTo(&opts))
			sent, err := labels.Parse(opts.LabelSelector)
			require.NoError(t, err)
			assert.False(t, sent.Matches(labels.Set{}))
			assert.False(t, sent.Matches(labels.Set{"nothing": ""}))
			matches, err := s.Matches(pod("a", "", ""))
			require.NoError(t, err)
			assert.False(t, matches)
		})
	}
}

func TestApplyToRefusesTermsThatWouldPrintAsOthers(t *testing.T) {
	for name, s := range map[string]selector.Selector{
		"label value":     {Labels: labels.Set{"app": "web,tier"}.AsSelector()},
		"label key":       {Labels: labels.ValidatedSetSelector{"a!": "b"}},
		"empty label key": {Labels: labels.Set{"": ""}.AsSelector()},
		"field name":      {Fields: fields.OneTermEqualSelector("metadata.name!", "a")},
		"empty field":     {Fields: fields.OneTermNotEqualSelector("", "")},
		"not UTF-8":       selector.ForName("\xff,"),
	} {
		t.Run(name, func(t *testing.T) {
			opts := metav1.ListOptions{LabelSelector: "b, a"}
			assert.True(t, apierrors.IsBadRequest(selector.Selector{}.And(s).ApplyTo(&opts)))
			assert.Equal(t, metav1.ListOptions{LabelSelector: "b, a"}, opts)
		})
	}
	assert.Error(t, selector.ForName("a").ApplyTo(nil))
	assert.ErrorContains(t, selector.ForName("a").ApplyTo(&metav1.ListOptions{FieldSelector: `a=b\`}), "invalid field selector")
}

func TestParseSaysWhichSelectorIsWrongAndWhy(t *testing.T) {
	for _, tc := range []struct{ label, field, which, why string }{
		{"app in web", "a=b", `label selector "app in web"`, "expected: '('"},
		{"app=-x", "", `label selector "app=-x"`, "must start and end with an alphanumeric"},
		{"a=b \x00,c=d", "", "label selector", "NUL"},
		{"a \x1b[2J", "", "label selector", `\x1b[2J'`},
		{"a=b", "status.phase in (Running)", `field selector "status.phase in (Running)"`, "field=value"},
		{"", "a=b=c", `field selector "a=b=c"`, `\=`},
		{"", "=b", `field selector "=b"`, "no field name"},
	} {
		_, err := selector.Parse(tc.label, tc.field)
		require.True(t, apierrors.IsBadRequest(err), "%+v", tc)
		assert.ErrorContains(t, err, tc.which)
		assert.ErrorContains(t, err, tc.why)
		assert.NotContains(t, err.Error(), "\x1b")
	}
}
