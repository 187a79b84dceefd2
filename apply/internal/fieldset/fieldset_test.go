package fieldset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

func content(t *testing.T, text string) (m map[string]any) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &m))
	return m
}

func set(t *testing.T, text string) (s fieldset.Set) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &s))
	return s
}

const (
	ownsA     = `{"f:m": {"f:a": {}}}`
	ownsWhole = `{"f:m": {}}`
	ownsAB    = `{"f:l": {'k:{"id":"a"}': {".": {}, "f:id": {}}, 'k:{"id":"b"}': {".": {}, "f:id": {}}}}`
	ownsPorts = `{"f:l": {'k:{"port":53,"protocol":"TCP"}': {".": {}, "f:port": {}},
		'k:{"port":53,"protocol":"UDP"}': {".": {}, "f:port": {}, "f:protocol": {}}}}`
)

func TestSatisfied(t *testing.T) {
	for name, tc := range map[string]struct {
		set, desired, live string
		want               bool
	}{
		"equal beside a foreign field": {ownsA, `m: {a: 1}`, `m: {a: 1, b: 2}`, true},
		"other value":                  {ownsA, `m: {a: 1}`, `m: {a: 2}`, false},
		"equal but not owned":          {ownsA, `m: {a: 1, b: 2}`, `m: {a: 1, b: 2}`, false},
		"dropped field":                {ownsA, `m: {}`, `m: {a: 1}`, false},
		"zero stored as nothing":       {ownsA, `m: {a: false}`, `m: {}`, true},
		"value stored as nothing":      {ownsA, `m: {a: true}`, `m: {}`, false},
		"default in an atomic value":   {ownsWhole, `m: {a: 1}`, `m: {a: 1, b: 2}`, false},
		"no record":                    {`null`, `m: {a: 1}`, `m: {a: 1}`, false},
		"foreign item between ours":    {ownsAB, `l: [{id: a}, {id: b}]`, `l: [{id: a}, {id: x}, {id: b}]`, true},
		"reordered":                    {ownsAB, `l: [{id: a}, {id: b}]`, `l: [{id: b}, {id: a}]`, false},
		"dropped item":                 {ownsAB, `l: [{id: a}]`, `l: [{id: a}, {id: b}]`, false},
		"duplicate item":               {ownsAB, `l: [{id: a}, {id: a}]`, `l: [{id: a}, {id: a}]`, false},
		"defaulted key":                {ownsPorts, `l: [{port: 53}, {port: 53, protocol: UDP}]`, `l: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]`, true},
		"defaulted key, reordered":     {ownsPorts, `l: [{port: 53, protocol: UDP}, {port: 53}]`, `l: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]`, false},
		"set of values":                {`{"f:l": {'v:"a"': {}}}`, `l: [a]`, `l: [x, a]`, true},
		"another type":                 {ownsAB, `l: text`, `l: {}`, false},
	} {
		assert.Equal(t, tc.want, set(t, tc.set).Satisfied(content(t, tc.desired), content(t, tc.live)), name)
	}
}

func TestDiff(t *testing.T) {
	for _, tc := range []struct {
		ours, others, before, after string
		want                        []string
	}{
		{ownsA, `{"f:m": {"f:b": {}}}`, `m: {a: 1, b: 1}`, `m: {a: 2, b: 2, c.d: 3}`, []string{"m.a", `m["c.d"]`}},
		{ownsWhole, `null`, `{}`, `m: {}`, []string{"m"}},
		{ownsAB, `null`, `l: [{id: a, v: 1}]`, `l: [{id: a, v: 2}, {id: b}]`, []string{"l[id=a].v", "l[id=b]"}},
		{ownsAB, `null`, `l: [{id: a}, {id: b}]`, `l: [{id: b}, {id: a}]`, []string{"l"}},
		{`{"f:l": {'v:"secret"': {}}}`, `null`, `l: [secret]`, `{}`, []string{"l"}},
		{`null`, `null`, `l: [1]`, `l: [2]`, []string{"l"}},
	} {
		assert.Equal(t, tc.want, fieldset.Diff(content(t, tc.before), content(t, tc.after), set(t, tc.ours), set(t, tc.others)))
	}
}

func TestMerge(t *testing.T) {
	const theirX = `{"f:l": {'k:{"id":"x"}': {".": {}, "f:id": {}}}}`
	for _, tc := range []struct{ ours, others, live, desired, want string }{
		{ownsA, `{"f:m": {"f:b": {}}}`, `m: {a: 1, b: 2, unowned: 3}`, `m: {c: 4}`, `m: {b: 2, unowned: 3, c: 4}`},
		{ownsA, ownsA, `m: {a: 1}`, `{}`, `m: {a: 1}`},
		{ownsWhole, `null`, `m: {a: 1}`, `m: {b: 2}`, `m: {b: 2}`},
		{ownsAB, theirX, `l: [{id: a, v: 1}, {id: x}, {id: b}]`, `l: [{id: a}, {id: c}]`, `l: [{id: a, v: 1}, {id: x}, {id: c}]`},
		{ownsAB, theirX, `l: [{id: a}, {id: x}, {id: b}]`, `l: [{id: b}, {id: a}]`, `l: [{id: b}, {id: x}, {id: a}]`},
	} {
		assert.Equal(t, content(t, tc.want), fieldset.Merge(content(t, tc.live), content(t, tc.desired), set(t, tc.ours), set(t, tc.others)))
	}
}

func TestLeave(t *testing.T) {
	for name, tc := range map[string]struct{ path, ours, all, desired, live, want string }{
		"still ours":          {"m.a", ownsA, ownsA, `m: {a: 1}`, `m: {a: 2}`, `m: {a: 2}`},
		"ours, not desired":   {"m.a", ownsA, ownsA, `{}`, `m: {a: 2}`, `m: {a: 2}`},
		"handed over":         {"m.a", `null`, ownsA, `m: {a: 1}`, `m: {a: 2}`, `{}`},
		"only our part":       {"m", ownsA, ownsA, `m: {a: 1}`, `m: {a: 2, b: 3}`, `m: {a: 2}`},
		"in an atomic value":  {"m.a", `null`, ownsWhole, `m: {a: 1, b: 1}`, `m: {a: 2, b: 2}`, `m: {a: 2, b: 1}`},
		"in a new list item":  {"l[id=c].v", ownsAB, ownsAB, `l: [{id: c, v: 1}]`, `l: [{id: a}]`, `l: [{id: c, v: 1}]`},
		"in an old list item": {"l[id=a].v", ownsAB, ownsAB, `l: [{id: a, v: 1}]`, `l: [{id: a, v: 2}]`, `l: [{id: a}]`},
	} {
		path, err := fieldset.ParsePath(tc.path)
		require.NoError(t, err)
		desired := content(t, tc.desired)
		path.Leave(desired, content(t, tc.live), set(t, tc.ours), set(t, tc.all))
		assert.Equal(t, content(t, tc.want), desired, name)
	}
}
