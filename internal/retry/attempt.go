package retry

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// RequestTimeout is how long an answer may take. The API server gives up on a request after a minute, so
// one that takes longer was lost on the way.
const RequestTimeout = 75 * time.Second

// ErrTimedOut is the transient error of an attempt that got no answer.
var ErrTimedOut = errors.New("the API server did not answer")

// Attempt calls request with a context that guards against two habits of client-go.
//
// It waits for an answer for ever. Attempt gives up with [ErrTimedOut] after [RequestTimeout] without one.
//
// It repeats a request up to ten times while the answer has Retry-After, and its clients cannot be told not to.
// That bridges a short overload, but multiplies the cost of a long one by eleven. So if the last failure was
// such an answer, Attempt cancels the first repeat before it is sent, and returns that failure again.
//
// After a success the context stays valid until ctx ends, so request may open a watch.
func (p *Pacer) Attempt(ctx context.Context, request func(context.Context) error) error {
	return p.AttemptWithin(ctx, RequestTimeout, request)
}

// AttemptWithin is [Pacer.Attempt] with another timeout.
func (p *Pacer) AttemptWithin(parent context.Context, timeout time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w in %s", ErrTimedOut, timeout)) })
	defer timer.Stop()

	start, retryAfter := time.Now(), p.takeRetryAfter()
	p.queued.Store(0)
	var answeredAt atomic.Pointer[time.Time]
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() {
			answeredAt.Store(new(time.Now()))
			if timer.Stop() {
				timer.Reset(timeout)
			}
		},
		GetConn: func(string) {
			switch at := answeredAt.Load(); {
			case at == nil:
				p.queued.Store(int64(time.Since(start)))
			case retryAfter != nil && time.Since(*at) >= time.Second:
				// client-go waits for whole seconds before a repeat. A redirect or the next page follows at once.
				cancel(retryAfter)
			}
		},
	}))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && parent.Err() == nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	return err
}

// takeRetryAfter returns the last failure, if it was recent and came with Retry-After.
func (p *Pacer) takeRetryAfter() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.retryAfter
	p.retryAfter = nil
	if time.Since(p.resumedAt) > resetAfter {
		return nil
	}
	return last
}
