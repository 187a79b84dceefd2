package listwatch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// SplitReplacements returns a handler that passes on an update to another UID as a delete and then an add.
// client-go sends such an update when a list finds that an object was deleted and created again.
func SplitReplacements(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
	return replacementSplitter{handler}
}

type replacementSplitter struct{ cache.ResourceEventHandler }

func (h replacementSplitter) OnUpdate(oldObj, newObj any) {
	old, _ := oldObj.(metav1.Object)
	updated, _ := newObj.(metav1.Object)
	if old == nil || updated == nil || old.GetUID() == updated.GetUID() || old.GetUID() == "" || updated.GetUID() == "" {
		h.ResourceEventHandler.OnUpdate(oldObj, newObj)
		return
	}
	h.OnDelete(cache.DeletedFinalStateUnknown{Key: cache.MetaObjectToName(old).String(), Obj: oldObj})
	h.OnAdd(newObj, false)
}
