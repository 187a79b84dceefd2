package retry

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff paces the retries after a conflict between writers. For a failing server, use a [Pacer].
// Its delays double from Initial to Max, and jitter makes each up to twice as long. It is not safe for
// concurrent use.
type Backoff struct {
	Initial, Max time.Duration

	next wait.DelayFunc
}

// Delay returns how long to wait after err, which may be nil. That is never less than the server
// asked for with Retry-After.
func (b *Backoff) Delay(err error) time.Duration {
	if b.next == nil {
		b.next = wait.Backoff{Duration: b.Initial, Cap: b.Max, Factor: 2, Jitter: 1, Steps: math.MaxInt32}.DelayFunc()
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return max(b.next(), time.Duration(seconds)*time.Second)
}

// Reset makes the next delay the first again.
func (b *Backoff) Reset() { b.next = nil }

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
