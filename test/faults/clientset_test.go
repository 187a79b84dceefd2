package faults_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/simulated"
)

func TestFiftyForbiddenInformersLeaveTheRateLimitToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulated.Start(t)
		s.Fail(simulated.Answers(http.StatusForbidden, 0))
		client := kubernetes.NewForConfigOrDie(s.Config())
		var wg sync.WaitGroup
		t.Cleanup(wg.Wait)
		for n := range 50 {
			inf, err := informer.NewInformer(client, &corev1.ConfigMap{}, informer.WatchOptions{Namespace: fmt.Sprint("forbidden-", n)})
			require.NoError(t, err)
			wg.Go(func() { inf.RunWithContext(klog.NewContext(t.Context(), klog.Logger{})) })
		}

		time.Sleep(time.Minute) // until then they use up the limit, as client-go's informers do
		for range 100 {
			time.Sleep(5 * time.Second)
			start := time.Now()
			_, err := client.CoreV1().Pods(namespace).Get(t.Context(), "unrelated", metav1.GetOptions{})
			require.ErrorContains(t, err, "simulated 403")
			assert.Less(t, time.Since(start), time.Second)
		}
	})
}
