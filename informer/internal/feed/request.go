package feed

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
)

const (
	// minPause is the shortest time between two attempts. Jitter makes each up to twice as long.
	minPause = 750 * time.Millisecond
	// The reflector waits before each new list, and twice as long for each further one in backOffMemory.
	backOffMemory = 2 * time.Minute
	// An outage that lasts for longOutage is likely to be a restart, after which no watch can resume.
	longOutage = 5 * time.Second
)

// errStartOver sends the reflector to a new list. It is no failure.
var errStartOver = errors.New("start over")

func (f *Feed) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	list, err := retry(ctx, f, "list", needsNewList, func() (runtime.Object, error) { return f.source.List(ctx, opts) })
	if err != nil {
		return nil, err
	}
	if opts.Continue == "" {
		f.health.relisting()
	}
	if list, err = f.transformList(ctx, list); err != nil {
		return nil, err
	}
	if page, ok := list.(metav1.ListInterface); ok && page.GetContinue() == "" {
		f.health.listed()
	}
	return list, nil
}

func (f *Feed) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	listing := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	giveUp, began := needsNewList, time.Now()
	if listing {
		// A server that answers and will not stream may still list, which the reflector tries at once.
		giveUp = func(err error) bool { return needsNewList(err) || !isOutage(err) }
	} else if f.health.relistedWithin(backOffMemory) {
		// One more list would come after a long wait. Better that the reflector waits during the outage.
		giveUp = func(err error) bool {
			return needsNewList(err) || isDown(err) && time.Since(began) > longOutage
		}
	}
	w, err := retry(ctx, f, "watch", giveUp, func() (watch.Interface, error) {
		w, err := f.source.Watch(ctx, opts)
		if err == nil && reflect.TypeOf(w) == reflect.TypeOf(watch.NewEmptyWatch()) {
			// This is how client-go reports a request that was cut off or timed out.
			return nil, errors.New("the connection was closed or timed out before the API server answered")
		}
		return w, err
	})
	if err != nil && !listing && isDown(err) {
		return nil, errStartOver // given the error itself, the reflector would wait and then try to resume
	} else if err != nil {
		return nil, err
	}
	if listing {
		f.health.relisting()
	}
	return f.relay(ctx, w, listing), nil
}

// retry repeats a request until it succeeds, ctx ends, or it fails in a way that giveUp accepts.
func retry[T any](ctx context.Context, f *Feed, verb string, giveUp func(error) bool, request func() (T, error)) (T, error) {
	for answers := 0; ; {
		result, err := request()
		if err == nil || giveUp(err) {
			return result, err
		}
		f.fail(ctx, verb, err)
		if isAnswer(err) {
			answers++
		}
		if !sleep(ctx, pause(err, answers)) {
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

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// fail records a failure, unless it comes from the end of ctx. Of a run of failures, only the first is
// logged as an error.
func (f *Feed) fail(ctx context.Context, verb string, cause error) {
	if ctx.Err() != nil {
		return
	}
	err := fmt.Errorf("%s %s: %w", verb, f.source.Name, cause)
	news := f.health.fail(err, isRefusal(cause))
	switch {
	case f.onFailure != nil:
		f.onFailure(ctx, err)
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

// isRefusal reports whether err will last until someone changes the cluster or the program.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) ||
		apierrors.IsMethodNotSupported(err) || apierrors.IsNotAcceptable(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}

// isOutage reports whether err is about the server's state, and says nothing of the request.
func isOutage(err error) bool { return isDown(err) || apierrors.IsTooManyRequests(err) }

func isDown(err error) bool { return !isAnswer(err) || apierrors.IsServiceUnavailable(err) }

func isAnswer(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}
