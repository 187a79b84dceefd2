package informer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/object"
)

// This file turns the events of the referrers into the watches that a Referenced needs.

var errNotByName = fmt.Errorf("%w: a Target has Labels or a Scope, but must be given by name alone", errors.ErrUnsupported)

func (r *Referenced[T]) referrerChanged(logger klog.Logger, obj any) {
	name, err := cache.ObjectToName(obj)
	if err != nil {
		return
	}
	referrer := name.AsNamespacedName()
	targets, mistake := r.targetsOf(obj)
	named := make(map[types.NamespacedName]bool, len(targets))
	for _, target := range targets {
		if target.Scope != "" || !object.IsNil(target.Labels) && !labels.MatchesNothing(target.Labels) {
			mistake = errNotByName
		}
		if target.Name != "" && target.Scope == "" {
			named[types.NamespacedName{Namespace: cmp.Or(target.Namespace, referrer.Namespace), Name: target.Name}] = true
		}
	}

	gained, newMistake := r.setTargets(referrer, named, mistake)
	if newMistake != nil {
		logger.Error(newMistake, "A reference cannot be watched")
	}
	// The referrer may have been reconciled already, and the target may have changed since.
	if gained {
		r.wake(referrer)
	}
}

func (r *Referenced[T]) referrerDeleted(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		_, _ = r.setTargets(name.AsNamespacedName(), nil, nil)
	}
}

// setTargets replaces a referrer's targets, and opens and closes watches to match. It returns a mistake in
// the references only if the referrer had none before.
func (r *Referenced[T]) setTargets(referrer types.NamespacedName, named map[types.NamespacedName]bool, mistake error) (gained bool, newMistake error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var watched []types.NamespacedName
	for key := range named {
		w, ok := r.watches.Get(key)
		if !ok {
			scope, err := r.scopeOf(key)
			if err != nil {
				mistake = fmt.Errorf("target %q: %w", key, err)
				continue
			}
			w = newObjectWatch(r, key.Name, scope)
			r.watches.Add(key, w)
		}
		_, had := w.referrers[referrer]
		w.referrers[referrer], watched, gained = struct{}{}, append(watched, key), gained || !had
	}
	for _, key := range r.targets[referrer] {
		if w, ok := r.watches.Get(key); ok && !named[key] {
			if delete(w.referrers, referrer); len(w.referrers) == 0 {
				r.watches.Remove(key)
			}
		}
	}
	if r.targets[referrer] = watched; len(watched) == 0 {
		delete(r.targets, referrer)
	}

	if mistake == nil {
		delete(r.mistakes, referrer)
		return gained, nil
	}
	mistake = fmt.Errorf("watch %s: referrer %q: %w", r.name, cache.NamespacedNameAsObjectName(referrer), mistake)
	if r.mistakes[referrer] == nil {
		newMistake = mistake
	}
	r.mistakes[referrer] = mistake
	return gained, newMistake
}

func (r *Referenced[T]) wakeReferrers(w *objectWatch[T]) {
	r.mu.Lock()
	referrers := slices.Collect(maps.Keys(w.referrers))
	r.mu.Unlock()
	for _, referrer := range referrers {
		r.wake(referrer)
	}
}

// wake drops the events that were already on their way when the context ended.
func (r *Referenced[T]) wake(referrer types.NamespacedName) {
	if r.watches.Context().Err() == nil {
		r.add(referrer)
	}
}
