package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestMistakesAreNamedBeforeAnyRequest(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	require.NoError(t, os.Mkdir("app", 0o700))
	for name, text := range map[string]string{
		"app/ok.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n",
		"waves.yaml":  "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {oarlock-go.github.io/wave: '1'}}}",
		"bad.yaml":    "kind: Secret\n\tname: s\n",
		"empty.yaml":  "",
		"none.yaml":   "# no objects\n",
	} {
		require.NoError(t, os.WriteFile(filepath.FromSlash(name), []byte(text), 0o600))
	}
	for _, tc := range []struct {
		args string
		code int
		want string
	}{
		{"-help", 0, "never ~/.kube/config"},
		{"app", 2, "-name is required"},
		{"-name x", 2, "PATH is required"},
		{"-name x -namespace= app", 2, "-namespace: it is empty"},
		{"-name x -wait 1m -status-optional Widget app", 2, "it needs a kind and a group"},
		{"-name x -status-optional Widget.example.com app", 2, "-status-optional needs -wait"},
		{"-name x -wait 5 app", 2, "-wait"},
		{"-name x -wait 1m app -dry-run", 2, "-wait does not go with"},
		{"-name x -wait 1m -diff app", 2, "-wait does not go with -dry-run or -diff"},
		{"-name x waves.yaml", 1, "needs -wait"},
		{"-name x -fail-fast app", 2, "-fail-fast needs -wait"},
		{"-name x -delete -adopt", 2, "-adopt does not go with"},
		{"-name x -delete -grow-claims", 2, "-grow-claims does not go with"},
		{"-name x app bad.yaml", 1, "read bad.yaml, line 2: indented with a tab"},
		{"-name x nowhere", 1, "read nowhere"},
		{"-name x app empty.yaml", 1, "read empty.yaml: the input is empty"},
		{"-name x none.yaml", 1, "use -delete"},
		{"-name x ./app/", 1, "no cluster given"},
		{"-name x -kubeconfig missing app", 1, "load the kubeconfig"},
		{"-name x -kubeconfig empty.yaml app", 1, "empty.yaml"},
	} {
		var stdout, stderr strings.Builder
		assert.Equal(t, tc.code, run(t.Context(), strings.Fields(tc.args), &stdout, &stderr), tc.args)
		assert.Contains(t, stderr.String(), tc.want)
		assert.Empty(t, stdout.String())
	}
}

func TestInstallPrintsALinePerObjectAndASummary(t *testing.T) {
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	}
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme, secret("taken"))
	applytest.Enable(client)
	c := cluster{fake.NewClientset(), client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), "default"}
	output := func(opts options, objects ...apply.Object) string {
		var out strings.Builder
		opts.name = "shop"
		if err := c.install(t.Context(), opts, objects, &out); err != nil {
			printLine(&out, "error: %v", err)
		}
		return out.String()
	}
	assert.Equal(t, "Secret default/a: created\n1 created\n1 of 1 rolled out\n", output(options{wait: time.Minute}, secret("a")))
	assert.Equal(t, "Secret default/b: created\nSecret default/a: deleted\n1 created, 1 deleted (dry run: nothing was changed)\n",
		output(options{dryRun: true}, secret("b")))
	assert.Regexp(t, "^failed to apply Secret default/taken: .*\n1 failed\nNothing was pruned.\nerror: not every object succeeded\n$",
		output(options{}, secret("taken")))
	assert.Contains(t, output(options{delete: true, wait: time.Minute}), "\n2 deleted\n2 of 2 gone\n")
	assert.Contains(t, output(options{delete: true}), "There is no set shop in namespace default.")
}

func TestInstallShowsItsWavesAndADiff(t *testing.T) {
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	applytest.Enable(client)
	c := cluster{fake.NewClientset(), client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), "default"}
	output := func(args, value string) string {
		var out strings.Builder
		opts, err := parseFlags(strings.Fields("-name shop app "+args), &out)
		require.NoError(t, err)
		data := map[string]string{"k": value}
		require.NoError(t, c.install(t.Context(), opts, []apply.Object{
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c", Annotations: map[string]string{bundle.WaveAnnotation: "1"}}, Data: data},
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, StringData: data},
		}, &out))
		return out.String()
	}
	assert.Equal(t, `Secret default/s: created
-- wave: 1 of 1 ready
ConfigMap default/c: created
-- wave: 1 of 1 ready
2 created
2 of 2 rolled out
`, output("-wait 1m", "old"))
	for range 2 {
		assert.Equal(t, `Secret default/s: updated (data.k)
  data.k: "[redacted]" -> "[redacted]"
ConfigMap default/c: updated (data.k)
  data.k: "old" -> "new"
2 updated (dry run: nothing was changed)
`, output("-diff", "new"))
	}
}

func TestPrintLineKeepsTextFromDrivingTheTerminal(t *testing.T) {
	var out strings.Builder
	printLine(&out, "%s", "a\x1b[2J\rb\nc")
	assert.Equal(t, "a\ufffd[2J\ufffdb\n  c\n", out.String())
}
