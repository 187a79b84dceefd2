package informer

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// Served reports whether the API server serves the resource, as far as the informer knows. It makes no
// request. It is false until the server has first answered, and keeps its value through an outage.
//
// It is meant for [WatchOptions.Optional], with which it turns true within 30 seconds of a CRD's arrival, and
// false when the CRD's removal has closed the watch.
func (i *Informer[T]) Served() bool {
	if i.optional == nil {
		return i.HasSynced() && !apierrors.IsNotFound(i.listWatch.Status().Err)
	}
	served, _ := i.optional.Served()
	return served
}

// ServedChanged returns a channel that is closed when [Informer.Served] next changes. To miss no change,
// call it before Served. Without [WatchOptions.Optional] it returns nil.
func (i *Informer[T]) ServedChanged() <-chan struct{} {
	if i.optional == nil {
		return nil
	}
	_, changed := i.optional.Served()
	return changed
}
