package selector_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/oarlock-go/oarlock/selector"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func awkwardText(r *rand.Rand) string {
	var text strings.Builder
	for range r.IntN(3) {
		text.WriteString(pick(r, "a", ",", "=", "!", `\`, " ", "é", "\x00"))
	}
	return text.String()
}

func labelKey(r *rand.Rand) string   { return pick(r, "a", "in", "notin", "example.com/b") }
func labelValue(r *rand.Rand) string { return pick(r, "", "1", "2", "in", "x") }

func randomTerm(r *rand.Rand) selector.Selector {
	for {
		switch n := r.IntN(40); {
		case n == 0:
			return pick(r, selector.Selector{Labels: labels.Nothing()}, selector.Selector{Fields: fields.Nothing()})
		case n < 8:
			term := pick(r, fields.OneTermEqualSelector, fields.OneTermNotEqualSelector)
			return selector.Selector{Fields: term(pick(r, "metadata.name", "spec.nodeName"), awkwardText(r))}
		}
		values := make([]string, r.IntN(4))
		for i := range values {
			values[i] = labelValue(r)
		}
		operator := pick(r, selection.Equals, selection.DoubleEquals, selection.NotEquals, selection.In, selection.NotIn,
			selection.Exists, selection.DoesNotExist, selection.GreaterThan, selection.LessThan)
		if term, err := labels.NewRequirement(labelKey(r), operator, values); err == nil {
			return selector.Selector{Labels: labels.NewSelector().Add(*term)}
		}
	}
}

func printed(t *testing.T, s selector.Selector) metav1.ListOptions {
	t.Helper()
	var opts metav1.ListOptions
	require.NoError(t, s.ApplyTo(&opts))
	return opts
}

func TestPrintingAndParsingRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	outcomes := map[bool]int{}
	for range 2000 {
		terms := make([]selector.Selector, r.IntN(5))
		for i := range terms {
			terms[i] = randomTerm(r)
		}
		opts := printed(t, selector.Selector{}.And(terms...))
		parsed := parse(t, opts.LabelSelector, opts.FieldSelector)
		require.Equal(t, opts, printed(t, parsed))
		r.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
		require.Equal(t, opts, printed(t, selector.Selector{}.And(terms...)), "the order of the terms shows")

		for range 10 {
			p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: awkwardText(r)}}
			p.Name, p.Labels = awkwardText(r), map[string]string{labelKey(r): labelValue(r), labelKey(r): labelValue(r)}
			want := true
			for _, term := range terms {
				want = want && (term.Labels == nil || term.Labels.Matches(labels.Set(p.Labels))) &&
					(term.Fields == nil || term.Fields.Matches(fields.Set{"metadata.name": p.Name, "spec.nodeName": p.Spec.NodeName}))
			}
			got, err := parsed.Matches(p)
			require.NoError(t, err)
			require.Equal(t, want, got, "%s on %q", parsed, p.Name)
			outcomes[got]++
		}
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), 2000)
}

func FuzzParse(f *testing.F) {
	f.Add("a=b,c in (d,,e),!f,g>1", `metadata.name!=a\,b,spec.nodeName==`)
	f.Add("in notin (),a=", "=")
	f.Add("a=b \x00", "a=\xff\\\\")
	f.Fuzz(func(t *testing.T, label, field string) {
		s, err := selector.Parse(label, field)
		if err != nil {
			require.True(t, apierrors.IsBadRequest(err))
			return
		}
		opts := printed(t, s)
		again := parse(t, opts.LabelSelector, opts.FieldSelector)
		require.Equal(t, opts, printed(t, again))
		require.Equal(t, s.String(), again.String())

		original, err := fields.ParseSelector(field)
		require.NoError(t, err)
		require.Subset(t, again.Fields.Requirements(), original.Requirements())
		require.Subset(t, original.Requirements(), again.Fields.Requirements())
	})
}
