// Package wait blocks until objects have rolled out.
//
// A waiter turns the successive states of one object into the result of its
// wait. The waiters of one resource and namespace form a group, which shares a
// list and a watch. A set runs the groups of one WaitAll or WaitDeleted.
package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/listwatch"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// For is rollout.Wait.
func For(ctx context.Context, c listwatch.Client, obj metav1.Object, opts Options) (verdict.Status, error) {
	w, err := newWaiter(obj, opts, newStatusSubresources())
	if err != nil {
		return verdict.Status{}, waitError(workload.RefOf(obj), err)
	}
	g := newGroup([]*waiter{w}, listwatch.NewLimits(opts.MaxRetryDelay))
	lastErr := g.settle(ctx, g.follow(ctx, c, nil))
	if !w.ended {
		w.err = interrupted(ctx, "last status "+w.status.String(), cmp.Or(lastErr, w.lastErr))
	}
	if w.err != nil {
		return w.status, waitError(w.ref, w.err)
	}
	return w.status, nil
}

func waitError(ref workload.Ref, cause error) error { return fmt.Errorf("wait for %s: %w", ref, cause) }

// interrupted is the error of a wait whose context has ended.
func interrupted(ctx context.Context, state string, lastErr error) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(cause, err) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	if lastErr != nil {
		return fmt.Errorf("%w; %s; last error: %w", err, state, lastErr)
	}
	return fmt.Errorf("%w; %s", err, state)
}
