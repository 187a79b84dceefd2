package rollout_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/rollout"
)

func ExampleWaitPods() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client := fake.NewClientset(webPod("a", ready), webPod("b", badImage)) // both have the label app=web

	status, err := rollout.WaitPods(ctx, client, "demo", labels.Set{"app": "web"}.AsSelector(), rollout.WaitPodsOptions{AtLeast: 1})
	fmt.Println(status, err)

	_, err = rollout.WaitPods(ctx, client, "demo", labels.Set{"app": "web"}.AsSelector(), rollout.WaitPodsOptions{FailFast: true, Grace: -1})
	fmt.Println(err)
	// Output:
	// Complete: 1 of 1 pods are complete <nil>
	// wait for the pods "app=web" in demo: rollout failed: 1 of 2 pods are complete; pod b: container "app" cannot pull image "app:2": ImagePullBackOff
}

// An object without a UID need not exist yet.
func ExampleWait_notYetCreated() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	secrets := fake.NewClientset().CoreV1().Secrets("demo")

	_, err := rollout.Wait(ctx, secrets, &metav1.ObjectMeta{Name: "tls"}, rollout.WaitOptions{
		Progress: func(status rollout.Status) {
			fmt.Println(status)
			if !status.Done() { // play the controller that issues the certificate
				_, _ = secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}}, metav1.CreateOptions{})
			}
		},
	})
	fmt.Println(err)
	// Output:
	// Progressing: it does not exist yet
	// Complete: it exists
	// <nil>
}

// A custom resource whose CRD prints a column from .status is waited for until it has one, unless its kind is exempt.
func ExampleWaitAll_statusOptional() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client := newDynamic(widgetCRD("v1", ".status.phase"), newWidget()) // a fake, in which no operator runs

	report, err := rollout.WaitAll(ctx, client, testMapper(), []runtime.Object{newWidget()}, rollout.WaitAllOptions{
		StatusOptional: []schema.GroupKind{{Group: "example.com", Kind: "Widget"}},
		Grace:          -1,
	})
	fmt.Println(report.Entries[0].Status, err)
	// Output: Complete: it has no status <nil>
}

func TestTheRecipeForANewAPIServerIsTheOneThatIsTested(t *testing.T) {
	recipe := regexp.MustCompile(`(?s)func waitForAPIServer\(.*?\n}\n`).FindString(readFile(t, "../docs/rollout.md"))
	require.NotEmpty(t, recipe)
	assert.Contains(t, readFile(t, "example_apiserver_test.go"), recipe)
	assert.Contains(t, readFile(t, "../test/e2e/rollout/installer_test.go"), recipe)
}
