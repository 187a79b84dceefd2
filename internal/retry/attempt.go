package retry

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// Attempt makes one request, with the context that it passes to request.
//
// client-go repeats a request up to ten times while the answer has Retry-After, and its clients cannot be told
// not to. That bridges a short overload, but multiplies the cost of a long one by eleven. So if the last failure
// was such an answer, Attempt cancels the first repeat before it is sent, and returns that failure again.
//
// The context stays valid after a success, so request may open a watch.
func (p *Pacer) Attempt(ctx context.Context, request func(context.Context) error) error {
	p.mu.Lock()
	last := p.retryAfter
	if time.Since(p.resumedAt) > resetAfter {
		last = nil
	}
	p.retryAfter = nil
	p.mu.Unlock()
	if last == nil {
		return request(ctx)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var answeredAt atomic.Pointer[time.Time]
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() { answeredAt.Store(new(time.Now())) },
		GetConn: func(string) {
			// client-go waits for whole seconds before a repeat. A redirect is followed at once.
			if at := answeredAt.Load(); at != nil && time.Since(*at) >= time.Second {
				cancel(last)
			}
		},
	}))
	if err != nil && errors.Is(context.Cause(ctx), last) {
		err = last
	}
	if err != nil {
		cancel(nil)
	}
	return err
}
