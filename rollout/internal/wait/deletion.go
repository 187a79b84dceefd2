package wait

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// followUntilDeleted is [group.follow] for a wait until the objects are gone. A 404 for
// their collection means that they are, unless another version now serves their kind.
func (s *set) followUntilDeleted(ctx context.Context, g *group, where collection, tried func()) error {
	for notServed := sets.New[string](); !notServed.Has(where.resource.Version); {
		err := g.follow(ctx, where.client(s.client), tried)
		if ctx.Err() != nil || !apierrors.IsNotFound(err) {
			return err
		}
		notServed.Insert(where.resource.Version)
		mapping, err := s.successor(ctx, g.all[0].ref.GroupKind, where.resource)
		if err != nil {
			return err
		}
		if mapping != nil {
			where.resource = mapping.Resource
		}
	}
	for _, w := range g.all {
		g.step(w, w.endAsGone)
	}
	return nil
}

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
