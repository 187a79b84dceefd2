package listwatch

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/retry"
)

const (
	// minPause is the shortest time between two attempts. Jitter makes each up to twice as long.
	minPause = 750 * time.Millisecond
	// The reflector waits before each new list, and twice as long for each further one in backOffMemory.
	backOffMemory = 2 * time.Minute
	// An outage that lasts for longOutage is likely to be a restart, after which no watch can resume.
	longOutage = 5 * time.Second
)

// errRelist sends the reflector to a new list. It is no failure.
var errRelist = errors.New("list again")

func (lw *ListWatch) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	list, err := withRetries(ctx, lw, "list", needsNewList, func() (runtime.Object, error) { return lw.source.List(ctx, opts) })
	if err != nil {
		return nil, err
	}
	if opts.Continue == "" {
		lw.status.relisting()
	}
	if list, err = lw.transformList(ctx, list); err != nil {
		return nil, err
	}
	if page, ok := list.(metav1.ListInterface); ok && page.GetContinue() == "" {
		lw.status.listed()
	}
	return list, nil
}

func (lw *ListWatch) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	listing := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	giveUp, began := needsNewList, time.Now()
	if listing {
		// A server that answers and will not stream may still list, which the reflector tries at once.
		giveUp = func(err error) bool { return needsNewList(err) || !isOutage(err) }
	} else if lw.status.relistedWithin(backOffMemory) {
		// One more list would come after a long wait. Better that the reflector waits during the outage.
		giveUp = func(err error) bool {
			return needsNewList(err) || isDown(err) && time.Since(began) > longOutage
		}
	}
	w, err := withRetries(ctx, lw, "watch", giveUp, func() (watch.Interface, error) {
		w, err := lw.source.Watch(ctx, opts)
		if err == nil && reflect.TypeOf(w) == reflect.TypeOf(watch.NewEmptyWatch()) {
			// This is how client-go reports a request that was cut off or timed out.
			return nil, errors.New("the connection was closed or timed out before the API server answered")
		}
		return w, err
	})
	if err != nil && !listing && isDown(err) {
		return nil, errRelist // given the error itself, the reflector would wait and then try to resume
	} else if err != nil {
		return nil, err
	}
	if listing {
		lw.status.relisting()
	}
	return lw.relay(ctx, w, listing), nil
}

// withRetries repeats a request until it succeeds, ctx ends, or it fails in a way that giveUp accepts.
func withRetries[T any](ctx context.Context, lw *ListWatch, verb string, giveUp func(error) bool, request func() (T, error)) (T, error) {
	for answers := 0; ; {
		result, err := request()
		if err == nil || giveUp(err) {
			return result, err
		}
		lw.report(ctx, verb, err)
		if isAnswer(err) {
			answers++
		}
		if !retry.Sleep(ctx, pause(err, answers)) {
			return result, ctx.Err()
		}
	}
}

// pause is how long to wait after err. A server that is down is asked briskly, as that costs it
// nothing. One that keeps answering with errors is asked half as often, and never sooner than it said.
func pause(err error, answers int) time.Duration {
	least := minPause
	if answers > 3 || apierrors.IsTooManyRequests(err) {
		least *= 2
	}
	jitter := wait.Jitter(least, 1) - least
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return max(least, time.Duration(seconds)*time.Second) + jitter
}

// pauseBeforeRelist stands in for the pause that a reflector makes when it runs its own loop.
func (lw *ListWatch) pauseBeforeRelist(ctx context.Context) { retry.Sleep(ctx, pause(nil, 0)) }

// report records a failure, unless it comes from the end of ctx. Of a run of failures, only the first is
// logged as an error.
func (lw *ListWatch) report(ctx context.Context, verb string, cause error) {
	if ctx.Err() != nil {
		return
	}
	err := fmt.Errorf("%s %s: %w", verb, lw.source.Name, cause)
	news := lw.status.fail(err, retry.IsLasting(cause))
	switch {
	case lw.onError != nil:
		lw.onError(ctx, err)
	case news && !needsNewList(cause):
		klog.FromContext(ctx).Error(err, "Cache is not being kept fresh, retrying")
	default:
		klog.FromContext(ctx).V(4).Info("Cache is not being kept fresh, retrying", "err", err)
	}
}

// needsNewList reports whether the request's resourceVersion is of no more use. Only the reflector can
// mend that.
func needsNewList(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// isOutage reports whether err is about the server's state, and says nothing of the request.
func isOutage(err error) bool { return isDown(err) || apierrors.IsTooManyRequests(err) }

func isDown(err error) bool { return !isAnswer(err) || apierrors.IsServiceUnavailable(err) }

func isAnswer(err error) bool {
	_, answered := retry.Status(err)
	return answered
}
