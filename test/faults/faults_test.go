// Package faults_test runs every long-lived call against every way in which an API server fails, in simulated time.
package faults_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/test/simulated"
)

const outage = 10 * time.Minute

type fault struct {
	name     string
	fault    simulated.Fault
	cause    string        // a pattern that the reported error must match
	requests int           // at most, in ten minutes
	recovery time.Duration // at most, from the end of the fault
	// comeBack, if set, is what the server does before it is healthy again.
	comeBack func(*simulated.Server)
}

func faults() []fault {
	const answered, slowly = 45, 35 * time.Second
	return []fault{
		{name: "refused", fault: simulated.Refused, cause: "connection refused", requests: 520, recovery: 5 * time.Second},
		// client-go itself repeats a read each second when the connection is closed.
		{name: "reset", fault: simulated.Reset, cause: "EOF|closed", requests: 620, recovery: 5 * time.Second},
		{name: "silent", fault: simulated.Silent, cause: "did not answer|still waiting|deadline exceeded", requests: 10, recovery: 2 * time.Minute},
		{name: "401", fault: simulated.Answers(http.StatusUnauthorized, 0), cause: "simulated 401", requests: answered, recovery: slowly},
		{name: "403", fault: simulated.Answers(http.StatusForbidden, 0), cause: "simulated 403", requests: answered, recovery: slowly},
		{name: "404", fault: simulated.Answers(http.StatusNotFound, 0), cause: "simulated 404", requests: answered, recovery: slowly},
		// A new list follows, which has a pause of its own.
		{name: "410", fault: simulated.Answers(http.StatusGone, 0), cause: "simulated 410", requests: answered, recovery: 80 * time.Second},
		{name: "429", fault: simulated.Answers(http.StatusTooManyRequests, 0), cause: "simulated 429", requests: answered, recovery: slowly},
		{name: "429 with Retry-After", fault: simulated.Answers(http.StatusTooManyRequests, 1), cause: "simulated 429", requests: answered, recovery: slowly},
		{name: "500", fault: simulated.Answers(http.StatusInternalServerError, 0), cause: "simulated 500", requests: answered, recovery: slowly},
		{name: "503", fault: simulated.Answers(http.StatusServiceUnavailable, 0), cause: "simulated 503", requests: answered, recovery: slowly},
		{name: "504", fault: simulated.Answers(http.StatusGatewayTimeout, 0), cause: "simulated 504", requests: answered, recovery: slowly},
		{name: "garbage", fault: simulated.Garbage, cause: "invalid character|json parse error|cannot unmarshal|malformed response", requests: answered, recovery: 80 * time.Second},
		{name: "cut", fault: simulated.Cut, cause: "stream error", requests: answered, recovery: 80 * time.Second},
		{name: "restart", fault: simulated.Stopped, cause: "connection refused", requests: 520, recovery: 5 * time.Second, comeBack: func(s *simulated.Server) {
			s.Fail(simulated.Answers(http.StatusForbidden, 0)) // until it has loaded its roles
			time.Sleep(4 * time.Second)
		}},
	}
}

// forEach runs test for each call and fault. A call that waits for a change also meets the fault a minute in.
func forEach(t *testing.T, test func(t *testing.T, c call, f fault, after time.Duration)) {
	for _, c := range calls() {
		for _, f := range faults() {
			for when, after := range map[string]time.Duration{"from the start": 0, "midway": time.Minute} {
				if after == 0 || c.finish != nil {
					t.Run(c.name+"/"+f.name+"/"+when, func(t *testing.T) {
						synctest.Test(t, func(t *testing.T) { test(t, c, f, after) })
					})
				}
			}
		}
	}
}

// An attempt is one run of a call.
type attempt struct {
	err  error
	done chan struct{}
}

// start runs the call in the background, for at most limit.
func start(t *testing.T, s *simulated.Server, c call, limit time.Duration) *attempt {
	ctx, cancel := context.WithTimeout(klog.NewContext(t.Context(), klog.Logger{}), limit)
	a := &attempt{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		defer cancel()
		a.err = c.run(ctx, s.Config())
	}()
	return a
}

// begin starts the call, and the fault after the given time. The call has until the fault is limit old.
func begin(t *testing.T, s *simulated.Server, c call, f fault, after, limit time.Duration) *attempt {
	if after == 0 {
		s.Fail(f.fault)
	}
	a := start(t, s, c, after+limit)
	if after > 0 {
		time.Sleep(after)
		require.False(t, a.ended(), "the call ended before the fault: %v", a.err)
		s.Requests()
		s.Fail(f.fault)
	}
	return a
}

func (a *attempt) ended() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func TestALastingFaultCostsFewRequestsAndIsReported(t *testing.T) {
	forEach(t, func(t *testing.T, c call, f fault, after time.Duration) {
		s := newServer(t)
		a := begin(t, s, c, f, after, outage)
		since := time.Now()
		<-a.done

		requests := s.Requests()
		t.Logf("%d requests of %d", requests, f.requests)
		assert.LessOrEqual(t, requests, f.requests)
		if f.name == c.noErrorOn {
			return
		}
		require.Error(t, a.err)
		assert.Regexp(t, f.cause, a.err.Error())
		if slices.Contains(c.returnsOn, f.name) {
			limit := 15 * time.Second
			if after > 0 {
				limit = 25 * time.Second // the fault has closed its watch, as a restart would
			}
			assert.Less(t, time.Since(since), limit, "the call returns this error to its caller")
		} else {
			assert.GreaterOrEqual(t, time.Since(since), outage, "the call keeps trying, but returned: %v", a.err)
		}
	})
}

func TestEveryCallRecoversOnceTheFaultEnds(t *testing.T) {
	forEach(t, func(t *testing.T, c call, f fault, after time.Duration) {
		s := newServer(t)
		a := begin(t, s, c, f, after, time.Hour)
		time.Sleep(outage)
		if c.finish != nil {
			c.finish(s)
		}
		if f.comeBack != nil {
			f.comeBack(s)
		}
		s.Recover()

		since := time.Now()
		if slices.Contains(c.returnsOn, f.name) {
			require.True(t, a.ended())
			a = start(t, s, c, time.Hour) // its caller tries again
		}
		<-a.done
		require.NoError(t, a.err)
		t.Logf("recovered in %.1f s of %.0f", time.Since(since).Seconds(), f.recovery.Seconds())
		assert.LessOrEqual(t, time.Since(since), f.recovery)
	})
}
