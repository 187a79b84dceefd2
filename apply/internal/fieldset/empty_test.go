package fieldset_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

func TestEmptyValues(t *testing.T) {
	const none, theirEnv = `null`, `{"f:env": {'k:{"name":"A"}': {}}}`
	container := reflect.TypeFor[corev1.Container]()
	for name, tc := range map[string]struct {
		goType                      reflect.Type
		ours, others, desired, live string
		sent, satisfied             bool
	}{
		"a list that live lacks":         {container, `{}`, none, `args: []`, `{}`, false, true},
		"one that an older apply owns":   {container, `{"f:args": {}}`, none, `args: []`, `{}`, false, true},
		"our own atomic list":            {container, `{"f:args": {}}`, none, `args: []`, `args: [a]`, true, false},
		"another's atomic list":          {container, `{}`, `{"f:args": {}}`, `args: []`, `args: [a]`, true, false},
		"another's keyed list":           {container, `{}`, theirEnv, `env: []`, `env: [{name: A}]`, false, true},
		"our own keyed list":             {container, theirEnv, none, `env: []`, `env: [{name: A}]`, false, false},
		"a pointer":                      {container, `{}`, none, `securityContext: {}`, `{}`, true, false},
		"a custom list that live lacks":  {nil, `{}`, none, `parts: []`, `{}`, true, false},
		"a custom list that live has":    {nil, `{}`, none, `parts: []`, `parts: []`, true, true},
		"a custom map that others fill":  {nil, `{"f:m": {}}`, ownsA, `m: {}`, `m: {a: 1}`, true, true},
		"a custom map that we had whole": {nil, ownsWhole, none, `m: {}`, `m: {a: 1}`, true, false},
	} {
		values := fieldset.EmptyValues{Ours: set(t, tc.ours), Others: set(t, tc.others), Type: tc.goType}
		desired, live := content(t, tc.desired), content(t, tc.live)
		assert.Equal(t, tc.sent, len(values.ToSend(desired, live)) > 0, name)
		assert.Equal(t, tc.satisfied, values.Ours.Satisfied(values.ToCompare(desired, live), live), name)
		assert.Equal(t, content(t, tc.desired), desired, name)
	}
}
