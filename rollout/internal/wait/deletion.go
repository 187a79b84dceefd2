package wait

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// observeDeletion is observe for a wait until the object is gone.
func (w *waiter) observeDeletion(live workload.Object, gone bool) {
	w.uid = cmp.Or(w.uid, live.GetUID())
	content, ok := live.(*unstructured.Unstructured)
	switch {
	case live.GetUID() != "" && live.GetUID() != w.uid:
		w.end(verdict.New(verdict.Complete, verdict.ReasonReplaced, "it is gone, and another object has its name"), nil)
	case gone:
		w.endAsGone()
	case ok:
		w.report(verdict.Deletion(content))
	}
}

func (w *waiter) endAsGone() {
	w.end(verdict.New(verdict.Complete, verdict.ReasonDeleted, "it is gone"), nil)
}
