package retry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

const minAttempts = 3

// Budget limits how long the requests of one call are retried. They share it, so that a server that
// is down costs Limit once, and not once for each object.
type Budget struct {
	Limit time.Duration

	mu           sync.Mutex
	failingSince time.Time // zero again once a request that was retried has got a final answer
}

// Do calls attempt until it returns nil or an error that is not transient, the budget is spent, or ctx ends.
func (b *Budget) Do(ctx context.Context, attempt func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	start := time.Now()
	backoff := Backoff{Initial: 20 * time.Millisecond, Max: 750 * time.Millisecond}
	for attempts := 1; ; attempts++ {
		err := attempt()
		switch {
		case err != nil && ctx.Err() != nil:
			return withContextError(ctx, err)
		case err == nil || !IsTransient(err):
			if attempts > 1 {
				b.recovered()
			}
			return err
		case b.spent(start) && attempts >= minAttempts:
			return err
		}
		delay := min(backoff.Delay(err), b.Limit)
		klog.FromContext(ctx).V(4).Info("Retrying", "err", err, "after", delay)
		if !Sleep(ctx, delay) {
			return withContextError(ctx, err)
		}
	}
}

func withContextError(ctx context.Context, last error) error {
	if errors.Is(last, ctx.Err()) {
		return last
	}
	return fmt.Errorf("%w: %w", last, ctx.Err())
}

func (b *Budget) recovered() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failingSince = time.Time{}
}

func (b *Budget) spent(start time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failingSince.IsZero() {
		b.failingSince = time.Now()
	}
	return time.Since(start) >= b.Limit || time.Since(b.failingSince) >= b.Limit
}
