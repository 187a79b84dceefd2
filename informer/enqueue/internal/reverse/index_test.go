package reverse

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

func nth(i int) types.NamespacedName {
	return types.NamespacedName{Namespace: "a", Name: strconv.Itoa(i)}
}

func here() Place { return Place{Namespace: "a", OrClusterScoped: true} }

func selects(t *testing.T, format string, args ...any) Edge {
	t.Helper()
	requirements, err := labels.ParseToRequirements(fmt.Sprintf(format, args...))
	require.NoError(t, err)
	return ByLabels(here(), requirements)
}

func TestRemovedReferrersLeaveNothingBehind(t *testing.T) {
	const n = 500
	var x Index
	for i := range n {
		x.Set(nth(i), []Edge{ByName(here(), "shared"), ByName(here(), strconv.Itoa(i)), selects(t, "!off")})
	}
	x.Referrers(func(types.NamespacedName) {}, Object{Name: "cluster-scoped"})
	for i := range n {
		x.Set(nth(i), []Edge{ByName(here(), "shared"), selects(t, "env,app in (a%d,b)", i), selects(t, "!off")})
	}

	for i := 1; i < n; i++ {
		x.Set(nth(i), nil)
	}
	assert.Less(t, cap(x.byName.find("a", "", "shared").entries), 10)
	assert.Less(t, x.byLabels.find("a", "", "app").children.peak, 10, "the map has been rebuilt")
	x.Set(nth(0), nil)
	assert.Empty(t, x.referrers.items)
	assert.Less(t, x.referrers.peak, 10, "the map has been rebuilt")
	assert.Empty(t, x.byName.children.items)
	assert.Empty(t, x.byLabels.children.items)
}

func TestSelectorsAreFiledUnderTheirRarestTerm(t *testing.T) {
	var x Index
	for i := range 1000 {
		x.Set(nth(i), []Edge{selects(t, "a=common,m=app%d,z", i%10)})
	}
	scope := x.byLabels.find("a", "")
	assert.Empty(t, scope.entries)
	assert.LessOrEqual(t, len(scope.find("a", "common").entries), 1)
	assert.LessOrEqual(t, len(scope.find("z").entries), 1)
	assert.Len(t, scope.find("m", "app7").entries, 100)
}

// NewRequirement returns these along with an error, which callers do ignore.
func TestInvalidRequirementsMatchAsInASelector(t *testing.T) {
	set := labels.Set{"a": "1", "b": "1"}
	for _, operator := range []selection.Operator{selection.In, selection.NotIn, selection.Equals, selection.GreaterThan, "odd"} {
		for _, values := range [][]string{nil, {"1", "1"}} {
			r, _ := labels.NewRequirement("b", operator, values)
			requirements := append(selects(t, "a=1").requirements, *r)
			var x Index
			x.Set(nth(0), []Edge{ByLabels(here(), requirements)})
			var found []types.NamespacedName
			x.Referrers(func(name types.NamespacedName) { found = append(found, name) }, Object{Namespace: "a", Labels: set})
			assert.Equal(t, r.Matches(set), len(found) > 0, "%s %v", operator, values)
			assert.Less(t, len(found), 2)
		}
	}
}

func TestIndexIsSafeForConcurrentUse(t *testing.T) {
	var x Index
	x.Set(nth(-1), []Edge{ByName(here(), "g")})
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 200 {
				x.Set(nth(worker), []Edge{ByName(here(), "g"), ByName(here(), strconv.Itoa(i))})
				found := map[types.NamespacedName]int{}
				x.Referrers(func(name types.NamespacedName) { found[name]++ }, Object{Namespace: "a", Name: "g"}, Object{Name: "g"})
				assert.Equal(t, 1, found[nth(-1)])
				assert.Equal(t, 1, found[nth(worker)])
				x.Set(nth(worker), nil)
			}
		})
	}
	wg.Wait()
}
