package fieldset

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
)

// keys returns, for each item of list, its key in s, or "" if it has none.
func (s Set) keys(list []any) []string {
	if len(list) == 0 {
		return nil
	}
	return s.keyTable().keys(list)
}

// keyTable finds the key of a list item in constant time.
type keyTable struct {
	names   []string                  // the fields that the keys are made of, sorted; none in a set of values
	decoded map[string]map[string]any // each key's fields
	exact   map[string]string         // from an identity to its key
}

func (s Set) keyTable() keyTable {
	t := keyTable{decoded: make(map[string]map[string]any, len(s)), exact: make(map[string]string, len(s))}
	for key := range s {
		if strings.HasPrefix(key, valuePrefix) {
			t.exact[string(appendIdentity(nil, decodeKey(key)))] = key
		} else if fields := AsMap(decodeKey(key)); len(fields) > 0 {
			t.decoded[key] = fields
			for name := range fields {
				if !slices.Contains(t.names, name) {
					t.names = append(t.names, name)
				}
			}
		}
	}
	slices.Sort(t.names)
	for key, fields := range t.decoded {
		t.exact[identity(fields, t.names)] = key
	}
	return t
}

func (t keyTable) keys(list []any) []string {
	keys := make([]string, len(list))
	for i, item := range list {
		if t.names == nil {
			keys[i] = t.exact[string(appendIdentity(nil, item))]
		} else {
			keys[i] = t.exact[identity(AsMap(item), t.names)]
		}
	}
	if len(t.names) > 1 && slices.Contains(keys, "") {
		t.matchDefaulted(list, keys)
	}
	return keys
}

// matchDefaulted fills in keys for the items that omit a key field, such as a port's
// protocol, whose default the server has put into the key. Each gets a key that no
// other item has, so that 53 does not take the key of 53/UDP.
func (t keyTable) matchDefaulted(list []any, keys []string) {
	free := maps.Clone(t.decoded)
	for _, key := range keys {
		delete(free, key)
	}
	// For each choice of fields that items have, the free keys by their identity in those fields.
	candidates := map[string]map[string][]string{}
	for i, item := range list {
		names := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return AsMap(item)[name] == nil })
		if keys[i] != "" || len(names) == 0 || len(names) == len(t.names) {
			continue
		}
		choice := strings.Join(names, "\x00")
		if candidates[choice] == nil {
			candidates[choice] = map[string][]string{}
			for _, key := range slices.Sorted(maps.Keys(free)) {
				if protocol := free[key]["protocol"]; slices.Contains(names, "protocol") || protocol != "UDP" && protocol != "SCTP" {
					id := identity(free[key], names)
					candidates[choice][id] = append(candidates[choice][id], key)
				}
			}
		}
		for _, key := range candidates[choice][identity(AsMap(item), names)] {
			// Items that repeat a key, as a container's ports may, all get it.
			if keys[i] = key; free[key] != nil {
				delete(free, key)
				break
			}
		}
	}
}

// identity returns a text that two items share only if they agree in the named fields.
func identity(fields map[string]any, names []string) string {
	id := make([]byte, 0, 64)
	for _, name := range names {
		id = append(appendIdentity(id, fields[name]), ',')
	}
	return string(id)
}

func appendIdentity(id []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return append(append(strconv.AppendInt(id, int64(len(value)), 10), ':'), value...)
	case int64:
		return strconv.AppendInt(id, value, 10)
	}
	data, _ := json.Marshal(value) // it came from JSON
	return append(id, data...)
}

// decodeKey returns the key fields or the value in a list item's key, or nil.
func decodeKey(key string) (want any) {
	// Nearly every key is one text that needs no unescaping, such as a name.
	if parts := strings.Split(key, `"`); len(parts) == 5 && parts[0] == keyPrefix+"{" && parts[2] == ":" && parts[4] == "}" && !strings.Contains(key, `\`) {
		return map[string]any{parts[1]: parts[3]}
	}
	if strings.HasPrefix(key, keyPrefix) || strings.HasPrefix(key, valuePrefix) {
		_ = json.Unmarshal([]byte(key[len(keyPrefix):]), &want)
	}
	return want
}

// Pair returns, for each item of after, the index of the same item in before, or -1.
// Equal items pair first. The rest pair by their key in s or, without one, by their name.
func (s Set) Pair(before, after []any) []int {
	contents := func(list []any) (ids []string) {
		for _, item := range list {
			ids = append(ids, string(appendIdentity(nil, item)))
		}
		return ids
	}
	keys := func(list []any) []string {
		ids := s.keys(list)
		for i, item := range list {
			if name, ok := AsMap(item)["name"].(string); ok && ids[i] == "" {
				ids[i] = "name:" + name
			}
		}
		return ids
	}
	pairs, taken := slices.Repeat([]int{-1}, len(after)), make([]bool, len(before))
	for _, identify := range []func([]any) []string{contents, keys} {
		free := map[string][]int{}
		for j, id := range identify(before) {
			if id != "" && !taken[j] {
				free[id] = append(free[id], j)
			}
		}
		for i, id := range identify(after) {
			if pairs[i] < 0 && len(free[id]) > 0 {
				pairs[i], free[id] = free[id][0], free[id][1:]
				taken[pairs[i]] = true
			}
		}
	}
	return pairs
}

// Items returns the node of each item of list, which is nil if s has none.
func (s Set) Items(list []any) []Set {
	items := make([]Set, len(list))
	for i, key := range s.keys(list) {
		items[i] = s[key]
	}
	return items
}
