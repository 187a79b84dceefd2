package reverse

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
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
	for _, b := range x.table.buckets.items {
		assert.Less(t, cap(b.entries), 10)
	}
	x.Set(nth(0), nil)
	assert.Empty(t, x.referrers.items)
	assert.Empty(t, x.table.buckets.items)
	assert.Zero(t, x.table.kinds)
	assert.Less(t, x.referrers.peak+x.table.buckets.peak, 10, "the maps have been rebuilt")
}

func TestSelectorsAreFiledUnderTheirRarestTerm(t *testing.T) {
	var x Index
	for i := range 1000 {
		x.Set(nth(i), []Edge{selects(t, "a=common,m=app%d,z", i%10)})
	}
	for term, b := range x.table.buckets.items {
		if term.key != "m" {
			assert.LessOrEqual(t, len(b.entries), 1, "%+v", term)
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
