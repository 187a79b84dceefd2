package listwatch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// Generate returns a watch, for a Source to give out, whose events come from produce. Stopping the watch
// ends the context of produce and makes send return false. An error from produce is the last event.
func Generate(ctx context.Context, produce func(ctx context.Context, send func(watch.Event) bool) error) watch.Interface {
	ctx, cancel := context.WithCancel(ctx)
	w := generated{events: make(chan watch.Event), cancel: cancel}
	send := func(event watch.Event) bool {
		select {
		case w.events <- event:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		defer close(w.events)
		if err := produce(ctx, send); err != nil {
			status, answered := retry.Status(err)
			if !answered {
				status = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			}
			send(watch.Event{Type: watch.Error, Object: &status})
		}
	}()
	return w
}

type generated struct {
	events chan watch.Event
	cancel context.CancelFunc
}

func (w generated) ResultChan() <-chan watch.Event { return w.events }
func (w generated) Stop()                          { w.cancel() }
