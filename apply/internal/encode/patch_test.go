package encode_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"pgregory.net/rapid"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
)

func drawFields(t *rapid.T, depth int) map[string]any {
	fields := map[string]any{}
	for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"name", "a", "b/c", "~0"}), 0, 4).Draw(t, "names") {
		fields[name] = drawValue(t, depth)
	}
	return fields
}

func drawValue(t *rapid.T, depth int) any {
	switch rapid.IntRange(0, min(2, 2*depth)).Draw(t, "type") {
	case 1:
		return drawFields(t, depth-1)
	case 2:
		items := []any{}
		for range rapid.IntRange(0, 4).Draw(t, "length") {
			items = append(items, drawValue(t, depth-1))
		}
		return items
	}
	return rapid.SampledFrom([]any{"x", "y", true, nil}).Draw(t, "scalar")
}

func TestJSONPatchTurnsOneContentIntoTheOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marshal := func(value any) []byte {
			data, err := json.Marshal(value)
			require.NoError(t, err)
			return data
		}
		before, after := drawFields(t, 3), drawFields(t, 3)
		patch, err := jsonpatch.DecodePatch(marshal(encode.JSONPatch(before, after, nil, nil, nil)))
		require.NoError(t, err)
		patched, err := patch.Apply(marshal(before))
		require.NoError(t, err)
		require.JSONEq(t, string(marshal(after)), string(patched))
	})
}

func TestJSONPatchLeavesTheFieldsThatItCannotSee(t *testing.T) {
	containers := func(image string, more ...any) map[string]any {
		return map[string]any{"containers": append(more, map[string]any{"name": "app", "image": image})}
	}
	require.Equal(t, []encode.Operation{{Op: "remove", Path: "/containers/0"}, {Op: "add", Path: "/containers/0/image", Value: "new"}},
		encode.JSONPatch(containers("old", map[string]any{"name": "dropped"}), containers("new"), nil, nil, nil))
}
