package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func waitForAPIServer(ctx context.Context, client kubernetes.Interface) error {
	var answer error
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).MaxRetries(0).Do(ctx).Error()
		if ctx.Err() == nil {
			answer = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server: %w", errors.Join(err, answer))
	}
	return nil
}

// An installer that has just started a control plane waits for it with client-go alone.
func Example_newAPIServer() {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 || r.URL.Path != "/readyz" { // a starting server has not loaded its roles
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err := waitForAPIServer(ctx, kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}))
	fmt.Println(err, "after", requests.Load(), "requests")
	// Output: <nil> after 2 requests
}
