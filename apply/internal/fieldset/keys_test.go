package fieldset

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/json"
)

func TestKeysOfListItems(t *testing.T) {
	const tcp, udp, a, one = `k:{"port":53,"protocol":"TCP"}`, `k:{"port":53,"protocol":"UDP"}`, `k:{"id":"a"}`, `k:{"id":1}`
	for name, tc := range map[string]struct {
		set  Set
		list string
		want []string
	}{
		"a default in the key":       {Set{tcp: {}, udp: {}}, `[{"port":53},{"port":53,"protocol":"UDP"},{"port":54}]`, []string{tcp, udp, ""}},
		"UDP is not the default":     {Set{udp: {}}, `[{"port":53}]`, []string{""}},
		"a spelt-out key goes first": {Set{tcp: {}}, `[{"port":53},{"port":53,"protocol":"TCP"}]`, []string{"", tcp}},
		"a repeated key":             {Set{a: {}, self: {}}, `[{"id":"a"},{"id":"a"},{},"a"]`, []string{a, a, "", ""}},
		"a number is not its text":   {Set{one: {}}, `[{"id":"1"},{"id":1}]`, []string{"", one}},
		"an optional key field":      {Set{a: {}, `k:{"id":"a","in":"b"}`: {}}, `[{"id":"a","in":"b"},{"id":"a"}]`, []string{`k:{"id":"a","in":"b"}`, a}},
		"an item with no key":        {Set{a: {}}, `[{"id":"b"},{"id":1},{"id":"a\"}"}]`, []string{"", "", ""}},
		"an escape in the key":       {Set{a: {}, `k:{"id":"\u003c"}`: {}}, `[{"id":"<"},{"id":"a"}]`, []string{`k:{"id":"\u003c"}`, a}},
		"keys of different fields":   {Set{a: {}, `k:{"in":"a"}`: {}}, `[{"in":"a"},{"id":"a"}]`, []string{`k:{"in":"a"}`, a}},
		"values":                     {Set{`v:"\u003c"`: {}, `v:1.5`: {}, `v:{"a":1}`: {}}, `["<",1.5,{"a":1},"1.5"]`, []string{`v:"\u003c"`, `v:1.5`, `v:{"a":1}`, ""}},
	} {
		var list []any
		require.NoError(t, json.Unmarshal([]byte(tc.list), &list))
		assert.Equal(t, tc.want, tc.set.keys(list), name)
	}
}

func TestParseAgreesWithJSON(t *testing.T) {
	for _, text := range []string{
		`{}`, `null`, ``, `{"f:a":{}}`, `{"f:a":{".":{},"k:{\"id\":\"\u003c\"}":{"f:id":{}}},"f:b":{}}`, `{ "f:a": {} }`, `{"f:a\/\ud83d\ude00":{}}`,
		`{"v:{\"a\":{}}":{}}`, `{"f:a\\":{}}`, `{"":{}}`, `{":{}}`, `{"f:a":{}`, `{"f:a":{}}}`, `{"f:a":1,"f:b":{}}`, `{"f:a":{},}`,
	} {
		var want Set
		if json.Unmarshal([]byte(text), &want) != nil {
			want = nil
		}
		assert.Equal(t, want, parse([]byte(text)), text)
	}
}
