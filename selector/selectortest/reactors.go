package selectortest

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/selector/internal/kinds"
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
		r.enforcer.saveSnapshot(request, list)
	}
	list, err = sel.filterList(list)
	return true, list, err
}

// watchReactor filters the watches that another reactor returns.
type watchReactor struct {
	clienttesting.WatchReactor
	enforcer    *enforcer
	fromTracker bool
}

func (r watchReactor) React(action clienttesting.Action) (bool, watch.Interface, error) {
	request, ok := action.(clienttesting.WatchActionImpl)
	if !ok {
		return r.WatchReactor.React(action)
	}
	e, restrictions := r.enforcer, request.WatchRestrictions

	// The tracker's own replay overflows at 100 objects and loses deletions. Where the
	// starting state is known, ask it for no replay and work out the difference here.
	start, startKnown := e.stateAt(request)
	_, listable := e.current(request)
	replayHere := r.fromTracker && startKnown && listable
	if replayHere {
		silent := request
		silent.ListOptions.ResourceVersion = strconv.FormatInt(math.MaxInt64, 10)
		action = silent
	}
	handled, source, err := r.WatchReactor.React(action)
	if !handled || err != nil || source == nil {
		return handled, source, err
	}
	sel, err := e.selectionFor(request.Resource, "", selector.Selector{Labels: restrictions.Labels, Fields: restrictions.Fields})
	if err != nil {
		source.Stop()
		return true, nil, err
	}

	var missed []watch.Event
	switch now, _ := e.current(request); {
	case replayHere:
		missed = difference(start, now)
	case !startKnown || !r.fromTracker && start == nil:
		start = now
	}
	w := e.withBacklog(source, missed)
	if !sel.selector.Empty() {
		w, err = sel.selector.Filter(context.Background(), w, selector.FilterOptions{Known: start, CustomResource: sel.custom})
	}
	return true, w, err
}

// selection is a request's selector, with the rules of the resource that it is for.
type selection struct {
	selector selector.Selector
	custom   *selector.CustomResource
}

// selectionFor refuses a field that the resource lacks, by matching an empty object.
// A watch does not say its kind, and passes "".
func (e *enforcer) selectionFor(gvr schema.GroupVersionResource, kind string, s selector.Selector) (selection, error) {
	sel := selection{selector: s}
	if custom, ok := e.custom[gvr.GroupResource()]; ok {
		sel.custom = &custom
	}
	var empty runtime.Object = &unstructured.Unstructured{}
	if e.metadataOnly {
		empty = &metav1.PartialObjectMetadata{}
	}
	empty.GetObjectKind().SetGroupVersionKind(gvr.GroupVersion().WithKind(cmp.Or(kinds.ForResource(gvr.GroupResource()), kind, gvr.Resource)))
	_, err := sel.matches(empty)
	return sel, err
}

func (s selection) matches(obj runtime.Object) (bool, error) {
	if s.custom != nil {
		return s.custom.Matches(s.selector, obj)
	}
	return s.selector.Matches(obj)
}

func (s selection) filterList(list runtime.Object) (runtime.Object, error) {
	if s.selector.Empty() {
		return list, nil
	}
	list = list.DeepCopyObject() // a test's reactor may return the same list again
	items, err := meta.ExtractList(list)
	kept := slices.DeleteFunc(items, func(item runtime.Object) bool {
		matches, matchErr := s.matches(item)
		err = cmp.Or(err, matchErr)
		return !matches
	})
	if err != nil {
		return nil, err
	}
	return list, meta.SetList(list, kept)
}
