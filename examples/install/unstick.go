package main

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/oarlock-go/oarlock/rollout"
)

// awaitAndUnstick waits for a wave, and meanwhile deletes the broken pods that its StatefulSets have from
// an earlier release. Their controller would wait for those for ever, and so never roll out the fix.
func (w *waves) awaitAndUnstick(ctx context.Context, wave []*unstructured.Unstructured) error {
	sets, err := rollingSets(wave)
	if err != nil {
		return err
	}
	for done, total := w.done, w.total; ; w.done, w.total = done, total {
		waiting, stop := context.WithCancel(ctx)
		deleted := make(chan bool)
		go func() {
			some := false
			wait.UntilWithContext(waiting, func(context.Context) { some = w.unstick(ctx, sets) || some }, time.Second)
			deleted <- some
		}()
		err := w.await(ctx, wave)
		stop()
		// With -fail-fast, the wait may have ended on a pod that has now gone.
		if some := <-deleted; !errors.Is(err, rollout.ErrFailed) || !w.unstick(ctx, sets) && !some {
			return err
		}
	}
}

// rollingSets leaves out the sets with the strategy OnDelete, whose pods are for a person to delete.
func rollingSets(wave []*unstructured.Unstructured) (map[*appsv1.StatefulSet]bool, error) {
	sets := map[*appsv1.StatefulSet]bool{}
	for _, obj := range wave {
		if obj.GroupVersionKind() != appsv1.SchemeGroupVersion.WithKind("StatefulSet") {
			continue
		}
		set := &appsv1.StatefulSet{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, set); err != nil {
			return nil, err
		}
		if set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
			sets[set] = true
		}
	}
	return sets, nil
}

// unstick reports whether it has deleted a pod. It drops from sets those that need no further look.
func (w *waves) unstick(ctx context.Context, sets map[*appsv1.StatefulSet]bool) (deleted bool) {
	for set := range sets {
		looking, cancel := context.WithTimeout(ctx, 30*time.Second)
		next, err := rollout.ReplaceNext(looking, w.typed, set, rollout.ReplaceOptions{})
		cancel()
		switch {
		case err != nil && ctx.Err() == nil:
			printLine(w.stdout, "warning: %v", err)
		case next.Pod != nil:
			printLine(w.stdout, "Pod %s/%s: deleted (it was stuck on an old revision)", set.Namespace, next.Pod.Name)
			deleted = true
		}
		if next.Status.Done() || apierrors.IsForbidden(err) {
			delete(sets, set)
		}
	}
	return deleted
}
