package selectortest

import "k8s.io/apimachinery/pkg/watch"

// backlog is a watch with room for any number of unread events. The tracker's own holds 100,
// and panics on the next.
type backlog struct {
	*watch.ProxyWatcher
	events <-chan watch.Event
	steps  chan struct{} // can be received from between any two steps of run; closed when the watch has ended
}

// withBacklog delivers first, and then the events of source.
func (e *enforcer) withBacklog(source watch.Interface, first []watch.Event) watch.Interface {
	if cap(source.ResultChan()) == 0 && len(first) == 0 {
		return source // a test's own watcher, whose sends are meant to block
	}
	result := make(chan watch.Event)
	b := &backlog{watch.NewProxyWatcher(result), source.ResultChan(), make(chan struct{})}
	e.watches.Store(b, nil)
	go func() {
		b.run(result, first)
		source.Stop()
		e.watches.Delete(b)
		close(result)
		close(b.steps)
	}()
	return b
}

// drainWatches waits until every source is empty. A writer calls it, because on a busy machine
// it could otherwise make 100 writes before a backlog's goroutine runs once.
func (e *enforcer) drainWatches() {
	for key := range e.watches.Range {
		b, running := key.(*backlog), true
		for running && len(b.events) > 0 {
			_, running = <-b.steps
		}
	}
}

// Stop returns once the source has been stopped.
func (b *backlog) Stop() {
	b.ProxyWatcher.Stop()
	for range b.steps {
	}
}

func (b *backlog) run(result chan<- watch.Event, queue []watch.Event) {
	for events := b.events; events != nil || len(queue) > 0; {
		var out chan<- watch.Event
		var next watch.Event
		if len(queue) > 0 {
			out, next = result, queue[0]
		}
		select {
		case event, open := <-events:
			if open {
				queue = append(queue, event)
			} else {
				events = nil
			}
		case out <- next:
			queue = queue[1:]
		case b.steps <- struct{}{}:
		case <-b.StopChan():
			return
		}
	}
}
