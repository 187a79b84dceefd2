package children

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// discoverInterval is how often FollowKinds asks for a kind that is not served.
const discoverInterval = 20 * time.Second

// ApplyIfServed is [Apply] for a child whose CRD need not be installed. If the server proves that the kind is
// absent, the result is Skipped and has no Object, and the pass goes on. That proof lasts for a minute, and
// [Applier.FollowKinds] renews it, so that a quiet pass makes no request.
func ApplyIfServed[T apply.Object](ctx context.Context, s *Set, child T, opts apply.Options) (apply.Result[T], error) {
	if s.check() != nil {
		return Apply(ctx, s, child, opts)
	}
	k, gvk, err := s.kindOf(child)
	if err != nil {
		return Apply(ctx, s, child, opts) // which refuses it, and makes Prune refuse
	}
	if _, provenLately := k.Absence(); !provenLately {
		result, err := Apply(ctx, s, child, opts)
		if !meta.IsNoMatchError(err) {
			return result, err
		}
		if served, discoveryErr := k.Discover(ctx); served || discoveryErr != nil {
			return result, errors.Join(err, discoveryErr)
		}
	}
	entry := Entry{GroupVersionKind: gvk, Namespace: child.GetNamespace(), Name: child.GetName()}.skipped(apply.ReasonNotServed)
	s.record(entry, nil, false)
	return apply.Result[T]{Action: apply.Skipped}, nil
}

// FollowKinds calls watch with an example of each of [Options].Kinds that the server serves, and returns watch's first error.
// With controller-runtime, ctrlruntime.Children calls it for you.
//
// Until ctx ends, it then asks every 20 seconds for the other kinds, and for those that a pass finds to have
// gone. When one arrives, it calls watch with late set, and again until that succeeds. watch should then
// wake every owner. Calls of watch never overlap.
func (a *Applier) FollowKinds(ctx context.Context, watch func(example apply.Object, late bool) error) error {
	if a == nil || a.cluster == nil || watch == nil {
		return errors.New("follow the kinds: the Applier was not made by New, or watch is nil")
	}
	awaited := map[*find.Kind]bool{}
	for _, k := range a.kinds {
		_, err := a.cluster.IsNamespaced(ctx, k.GVK) // needs no request for a kind that the mapper knows
		if awaited[k] = err != nil && !errors.Is(err, errors.ErrUnsupported) && !isServed(ctx, k); !awaited[k] {
			if err := watch(k.Example.DeepCopyObject().(apply.Object), false); err != nil {
				return fmt.Errorf("watch the kind %s: %w", k.Name, err)
			}
		}
	}
	go a.awaitKinds(ctx, awaited, watch)
	return nil
}

func (a *Applier) awaitKinds(ctx context.Context, awaited map[*find.Kind]bool, watch func(example apply.Object, late bool) error) {
	for retry.Sleep(ctx, discoverInterval) {
		for _, k := range a.kinds {
			absent, _ := k.Absence()
			if awaited[k] = awaited[k] || absent; !awaited[k] || !isServed(ctx, k) {
				continue
			}
			err := watch(k.Example.DeepCopyObject().(apply.Object), true)
			if awaited[k] = err != nil; err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Failed to watch a kind of child, and will try again", "kind", k.Name)
			}
		}
	}
}

func isServed(ctx context.Context, k *find.Kind) bool {
	served, err := k.Discover(ctx)
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Failed to discover a kind of child, and will try again", "kind", k.Name)
	}
	return served
}
