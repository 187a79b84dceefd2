package upgrade_test

import (
	_ "embed"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

//go:embed testdata/kinds.yaml
var kindsFile []byte

// kind is an entry of testdata/kinds.yaml.
type kind struct {
	base     object
	weight   int
	settings []*setting
}

// setting is what a user thinks of as one thing to set: a value, an atomic list, a choice among sources.
type setting struct {
	path
	name               string
	values             []any
	private, immutable bool
}

func loadKinds(t *testing.T) (kinds []kind) {
	type settings map[string][]any
	var file struct {
		Metadata   settings `json:"metadata"`
		Pod        settings `json:"pod"`
		PrivatePod settings `json:"privatePod"`
		Kinds      []struct {
			Object    object   `json:"object"`
			Weight    int      `json:"weight"`
			Pod       string   `json:"pod"`
			Settings  settings `json:"settings"`
			Private   settings `json:"private"`
			Immutable settings `json:"immutable"`
		} `json:"kinds"`
	}
	data, err := yaml.YAMLToJSONStrict(kindsFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	for _, entry := range file.Kinds {
		k := kind{base: entry.Object, weight: max(entry.Weight, 1)}
		add := func(prefix string, from settings, like setting) {
			for _, name := range slices.Sorted(maps.Keys(from)) {
				s := like
				s.name, s.path, s.values = prefix+name, parsePath(prefix+name), from[name]
				k.settings = append(k.settings, &s)
			}
		}
		add("", file.Metadata, setting{})
		add("", entry.Settings, setting{})
		add("", entry.Private, setting{private: true})
		add("", entry.Immutable, setting{private: true, immutable: true})
		if entry.Pod != "" {
			add(entry.Pod+".", file.Pod, setting{})
			add(entry.Pod+".", file.PrivatePod, setting{private: true})
		}
		kinds = append(kinds, k)
	}
	return kinds
}

// choice is what a release, or another writer, does with a setting.
type choice struct {
	*setting
	value any
	// omitted leaves the setting out. With keepsParent, the map or list that held it stays
	// behind even if it is empty, as when a line of a manifest is commented out.
	omitted, keepsParent bool
}

func (s *setting) choose(random *rand.Rand, omitPercent int) choice {
	if random.IntN(100) < omitPercent {
		return choice{setting: s, omitted: true, keepsParent: random.IntN(5) == 0}
	}
	return choice{setting: s, value: pick(random, s.values)}
}

// release has a choice for each setting, in the order in which list items are written.
type release []choice

func (k kind) firstRelease(random *rand.Rand) (r release) {
	omitPercent := pick(random, []int{40, 70, 90})
	for _, s := range k.settings {
		r = append(r, s.choose(random, omitPercent))
	}
	return r
}

// next changes some settings, and sometimes their order.
func (r release) next(random *rand.Rand) release {
	r = slices.Clone(r)
	changePercent := pick(random, []int{10, 30, 30, 70})
	for i, c := range r {
		if random.IntN(100) < changePercent && (!c.immutable || random.IntN(2) == 0) {
			r[i] = c.choose(random, 55)
		}
	}
	if random.IntN(4) == 0 {
		random.Shuffle(len(r), func(i, j int) { r[i], r[j] = r[j], r[i] })
	}
	return r
}

func (r release) manifest(base object) object {
	content := runtime.DeepCopyJSON(base)
	for _, c := range r {
		if _, required := c.get(base); !c.omitted {
			c.set(content, c.value)
		} else if c.keepsParent && !required {
			c.set(content, c.values[0])
			c.remove(content)
		}
	}
	return content
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
