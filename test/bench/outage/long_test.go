package main

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/oarlock-go/oarlock/test/simulated"
)

// TestLongFaults prints the rows for faults of ten minutes. The command runs it.
func TestLongFaults(t *testing.T) {
	// client-go spaces its error logs by a millisecond, counted from a real time that is years ahead of the simulated one.
	utilruntime.ErrorHandlers = nil
	for _, c := range []struct {
		name                    string
		fault                   simulated.Fault
		maxRequests, maxSeconds *float64
	}{
		{"504", simulated.Answers(http.StatusGatewayTimeout, 0), new(45.0), nil},
		{"403", simulated.Answers(http.StatusForbidden, 0), new(45.0), nil},
		{"429 with Retry-After: 1", simulated.Answers(http.StatusTooManyRequests, 1), new(45.0), nil},
		{"refused connections", simulated.Stopped, nil, new(5.0)},
	} {
		printRows("Ten simulated minutes of "+c.name, suffer(t, c.fault, ours), suffer(t, c.fault, theirs), c.maxRequests, c.maxSeconds)
	}
}

func suffer(t *testing.T, fault simulated.Fault, open newInformer) (r result) {
	synctest.Test(t, func(t *testing.T) {
		server := simulated.Start(t)
		f, err := startFleet(t.Context(), server.Config(), open)
		defer f.stop()
		require.NoError(t, err)
		time.Sleep(time.Minute)

		server.Requests()
		server.Fail(fault)
		time.Sleep(10 * time.Minute)
		r.requestsEach = float64(server.Requests()) / fleetSize

		server.Put(&corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "fresh"}})
		server.Recover()
		r.seconds, err = f.secondsUntilFresh(t.Context(), time.Now())
		require.NoError(t, err)
	})
	return r
}
