package state_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/clustertest/internal/state"
)

func TestCleanRunsMayAgreeOnATimeInSeconds(t *testing.T) {
	run := func(made, size int64) state.History {
		fields := state.Fields{"data.made": fmt.Sprint(made), "data.size": fmt.Sprint(size)}
		return state.History{{state.Normalize(&unstructured.Unstructured{}, fields, "home")}}
	}
	now := time.Now().Unix()
	baseline, err := state.NewBaseline(run(now, 1<<30), run(now, 1<<30))
	require.NoError(t, err)
	assert.Empty(t, baseline.Compare(run(now+5, 1<<30)))
	assert.Contains(t, baseline.Compare(run(now, 1<<31)), "data.size differs")
}
