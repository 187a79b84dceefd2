package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/apply"
)

func withInitial(paths ...string) apply.Options {
	return apply.Options{FieldManager: "ours", Initial: paths}
}

func TestAMisspeltInitialKeyIsAnErrorAndWritesNothing(t *testing.T) {
	client := fake.NewClientset()
	secrets := client.CoreV1().Secrets("ns")
	for _, exists := range []bool{false, true} {
		if exists {
			mustApply(t, secrets, secret("first"), ours, apply.Created)
		}
		verbs(client)
		for _, path := range []string{"data.pasword", "stringData.db-secret"} {
			_, err := apply.CreateOrUpdate(t.Context(), secrets, secret("second"), withInitial(path))
			assert.ErrorContains(t, err, `only ["password"]`)
		}
		assert.NotContains(t, verbs(client), "patch")
	}

	for _, path := range []string{"spec.template.spec.containers[name=ap].image", "metadata.labels.onwer", "metadata.labels.Owner"} {
		_, err := apply.CreateOrUpdateDeployment(t.Context(), client, deployment(), withInitial(path))
		assert.ErrorContains(t, err, path)
	}
}

func TestInitialMayNameAKeyThatIsOptionalOrOnlyLive(t *testing.T) {
	client := fake.NewClientset()
	mustApply(t, client.AppsV1().Deployments("ns"), deployment(), withInitial("spec.template.spec.containers[name=sidecar].image"), apply.Created)

	secrets := client.CoreV1().Secrets("ns")
	mustApply(t, secrets, secret("first"), withInitial("data.password", "data.token"), apply.Created)
	next := secret("")
	next.StringData = map[string]string{"user": "admin"}
	assert.Equal(t, "first", string(mustApply(t, secrets, next, withInitial("data.password"), apply.Updated).Object.Data["password"]))
}

func TestIfAbsentFillsInAKeyOnce(t *testing.T) {
	f := newCachedFixture(t, fake.NewClientset())
	opts := apply.Options{FieldManager: "ours", IfAbsent: []string{"data.first", "data.second"}}
	write := func(want apply.Action, pairs ...string) map[string]string {
		t.Helper()
		defer f.sync()
		return mustApply(t, f.cached, configMap(pairs...), opts, want).Object.Data
	}
	write(apply.Created, "first", "1")
	assert.Equal(t, map[string]string{"first": "1", "second": "2"}, write(apply.Updated, "first", "2", "second", "2"))
	verbs(f.client)
	assert.Equal(t, map[string]string{"first": "1", "second": "2"}, write(apply.Unchanged, "first", "3", "second", "3"))
	assert.Equal(t, []string{"get"}, verbs(f.client), "only the test's own read")

	edit(t, f.direct, `{"data":{"first":"theirs"}}`)
	f.sync()
	assert.Equal(t, "theirs", write(apply.Unchanged, "first", "4", "second", "4")["first"])
	edit(t, f.direct, `{"data":{"first":null}}`)
	f.sync()
	assert.Equal(t, map[string]string{"first": "5", "second": "2"}, write(apply.Updated, "first", "5", "second", "5"))
}

func TestAPathCannotBeBothInitialAndIfAbsent(t *testing.T) {
	opts := apply.Options{FieldManager: "ours", Initial: []string{"data.a"}, IfAbsent: []string{"data.a"}}
	_, err := apply.CreateOrUpdateConfigMap(t.Context(), fake.NewClientset(), configMap("a", "1"), opts)
	assert.ErrorContains(t, err, "in Options.Initial too")
}
