package write

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// end is what is known of how a Job or Pod ended. It is zero while that runs.
type end struct {
	succeeded, failed bool
	err               error // why it failed, or why its end is unknown
}

func endOf(obj *unstructured.Unstructured) end {
	status, _ := obj.Object["status"].(map[string]any)
	state := cluster.StringAt(status, "phase")
	for _, condition := range cluster.MapsAt(status, "conditions") {
		if obj.GetKind() == "Job" && condition["status"] == "True" && slices.Contains([]any{"Complete", "Failed", "FailureTarget"}, condition["type"]) {
			status, state = condition, cluster.StringAt(condition, "type")
		}
	}
	if state == "Failed" || state == "FailureTarget" {
		cause := cmp.Or(cluster.StringAt(status, "message"), cluster.StringAt(status, "reason"), "see its logs")
		return end{failed: true, err: errors.New("it failed: " + object.Escape(cause))}
	}
	return end{succeeded: state == "Complete" || state == "Succeeded"}
}

// follow polls a member's Job or Pod until it ends. Once stop is closed it looks one last time.
func (w *Writer) follow(ctx context.Context, m *plan.Member, stop <-chan struct{}) end {
	opts := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", m.Name).String()}
	seen, version, stopped := endOf(m.Object), m.Object.GetResourceVersion(), false
	for delay := 50 * time.Millisecond; seen == (end{}) && !stopped; delay = min(2*delay, time.Second) {
		select {
		case <-stop:
			stopped = true
		case <-ctx.Done():
		case <-time.After(delay):
		}
		// Unlike a Get, a list gives a version that is recent enough to watch from.
		list, err := w.Client.Page(ctx, cluster.Query{Resource: m.Resource, Namespace: m.Namespace}, opts)
		if err != nil {
			return end{err: err}
		}
		i := slices.IndexFunc(list.Items, func(obj unstructured.Unstructured) bool {
			return obj.GetName() == m.Name && obj.GetUID() == m.Object.GetUID()
		})
		if i < 0 && version == "" { // A fake keeps no history.
			return end{err: errors.New("it was deleted")}
		} else if i < 0 {
			opts.ResourceVersion = version
			return w.replay(ctx, m, opts)
		}
		seen, version = endOf(&list.Items[i]), list.GetResourceVersion()
	}
	return seen
}

// replay finds out how a Job or Pod ended that has gone since the resourceVersion of opts.
func (w *Writer) replay(ctx context.Context, m *plan.Member, opts metav1.ListOptions) (seen end) {
	err := w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		events, err := retry.CheckWatch(w.Client.Resource(m.Resource).Namespace(m.Namespace).Watch(ctx, opts))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		last, _ := watchtools.UntilWithoutRetry(ctx, events, func(e watch.Event) (bool, error) { return e.Type == watch.Deleted, nil })
		if obj, ok := cmp.Or(last, &watch.Event{}).Object.(*unstructured.Unstructured); ok {
			seen = endOf(obj)
		}
		return nil
	})
	if seen == (end{}) {
		seen.err = errors.Join(errors.New("it was deleted, and was not seen to succeed"), err)
	}
	return seen
}

// hasRun reports whether m is a Job that was created earlier, exactly as it is now given. A hook has a record of its own.
func (w *Writer) hasRun(m *plan.Member) bool {
	return m.JobHash != "" && m.Hook == nil && w.Inventory.Jobs[m.JobKey()] == m.JobHash
}

// recordJobs notes the Jobs that a TTL will remove, and forgets those that have failed. It comes after they are
// created, so a crash in between may run a Job twice, but never skips one. Unless trusted, a Job must have succeeded.
func (w *Writer) recordJobs(ctx context.Context, members []*plan.Member, trusted bool) error {
	done, failed, now := inventory.NewRecord(), inventory.NewRecord(), make(chan struct{})
	close(now)
	for _, m := range members {
		if m.JobHash == "" || m.Hook != nil || m.Object == nil || !plan.HasTTL(m.Object) {
			continue
		}
		seen := endOf(m.Object)
		if !trusted && !w.DryRun {
			seen = w.follow(ctx, m, now)
		}
		if seen.failed {
			failed.Jobs[m.JobKey()] = m.JobHash
		} else if trusted || seen.succeeded {
			done.Jobs[m.JobKey()] = m.JobHash
		}
	}
	return inventory.EvenIfCancelled(ctx, func(ctx context.Context) error {
		if err := w.Inventory.Add(ctx, done); err != nil || len(failed.Jobs) == 0 {
			return err
		}
		return w.Inventory.Remove(ctx, failed)
	})
}
