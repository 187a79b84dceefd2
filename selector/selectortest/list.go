package selectortest

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/selector"
)

// reactor filters the lists that another reactor returns.
type reactor struct {
	clienttesting.Reactor
	enforcer    *enforcer
	fromTracker bool
}

func (r reactor) React(action clienttesting.Action) (bool, runtime.Object, error) {
	r.enforcer.drainWatches()
	handled, list, err := r.Reactor.React(action)
	request, isList := action.(clienttesting.ListActionImpl)
	if !handled || err != nil || !isList || list == nil || !meta.IsListType(list) {
		return handled, list, err
	}
	sel, err := r.enforcer.selectionFor(request.Resource, request.Kind.Kind, selector.Selector(request.ListRestrictions))
	if err != nil {
		return true, nil, err
	}
	if r.fromTracker {
		if err := r.enforcer.saveSnapshot(request, list); err != nil {
			return true, nil, err
		}
	}
	list, err = sel.filterList(list)
	return true, list, err
}

func (s selection) filterList(list runtime.Object) (runtime.Object, error) {
	if s.selector.Empty() {
		return list, nil
	}
	list = list.DeepCopyObject() // a test's reactor may return the same list again
	items, err := meta.ExtractList(list)
	if err != nil {
		return nil, err
	}
	var kept []runtime.Object
	for _, item := range items {
		matches, err := s.matches(item)
		if err != nil {
			return nil, err
		}
		if matches {
			kept = append(kept, item)
		}
	}
	return list, meta.SetList(list, kept)
}
