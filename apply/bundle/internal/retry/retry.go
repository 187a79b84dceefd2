// Package retry repeats requests that failed for a reason that may pass.
package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	firstDelay  = 25 * time.Millisecond
	maxDelay    = time.Second
	minAttempts = 3
)

// Budget is the patience of one run. Its requests share it, so that a server
// that is down costs Limit once and not once for each object.
type Budget struct {
	Limit time.Duration

	mu           sync.Mutex
	failingSince time.Time // zero again once a request that was retried has got a final answer
}

// Do calls attempt until it succeeds or fails for good, the budget is spent, or ctx ends.
func (b *Budget) Do(ctx context.Context, attempt func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	start := time.Now()
	for attempts, delay := 1, firstDelay; ; attempts, delay = attempts+1, min(2*delay, maxDelay) {
		err := attempt()
		switch {
		case err != nil && ctx.Err() != nil:
			return ended(ctx, err)
		case err == nil || !mayPass(err):
			if attempts > 1 {
				b.recovered()
			}
			return err
		case b.spent(start) && attempts >= minAttempts:
			return err
		}
		pause := wait.Jitter(delay, 0.2)
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			pause = max(pause, min(time.Duration(seconds)*time.Second, b.Limit))
		}
		klog.FromContext(ctx).V(4).Info("Retrying", "err", err, "after", pause)
		select {
		case <-ctx.Done():
			return ended(ctx, err)
		case <-time.After(pause):
		}
	}
}

func ended(ctx context.Context, last error) error {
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

// Again marks an error as one that may pass.
func Again(err error) error { return marked{err, true} }

// Never marks an error as final.
func Never(err error) error { return marked{err, false} }

type marked struct {
	error
	mayPass bool
}

func (m marked) Unwrap() error { return m.error }

func mayPass(err error) bool {
	if m, ok := errors.AsType[marked](err); ok {
		return m.mayPass
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return connectionFailed(err)
	}
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(status.Status().Message, p) })
	}
	switch status.Status().Code {
	case http.StatusConflict, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusInternalServerError:
		// An unknown field or a wrong type is a 500 too, but one without a reason.
		return status.Status().Reason != "" || mentions("etcdserver:", "rpc error:", "conversion webhook for")
	case http.StatusForbidden:
		// Controllers have yet to catch up with a new namespace or quota.
		return mentions(`serviceaccount "default" not found`, "status unknown for quota")
	}
	return false
}

func connectionFailed(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsTimeout(err)
}
