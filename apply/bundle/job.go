package bundle

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

func (m *member) jobKey() string { return m.Namespace + "/" + m.Name }

func (r *run) hasRun(m *member) bool {
	return m.jobHash != "" && r.inventory.Jobs[m.jobKey()] == m.jobHash
}

// recordJobs notes the Jobs that a TTL will remove. It comes after they are
// created: a crash in between may run a Job twice, but never loses one.
func (r *run) recordJobs(ctx context.Context, batch []*member) error {
	started := map[string]string{}
	for _, m := range batch {
		if m.jobHash == "" || m.Object == nil || r.hasRun(m) {
			continue
		}
		if ttl, _, _ := unstructured.NestedFieldNoCopy(m.Object.Object, "spec", "ttlSecondsAfterFinished"); ttl != nil {
			started[m.jobKey()] = m.jobHash
		}
	}
	if len(started) == 0 {
		return nil
	}
	return evenIfCancelled(ctx, func(ctx context.Context) error { return r.inventory.Add(ctx, inventory.Record{Jobs: started}) })
}

// forgetJobs drops the records of the Jobs that are not among members. It comes
// before they are pruned, so that one that was cut short runs if it returns.
func (r *run) forgetJobs(ctx context.Context, members []*member) error {
	dropped := maps.Clone(r.inventory.Jobs)
	for _, m := range members {
		if m.jobHash != "" {
			delete(dropped, m.jobKey())
		}
	}
	return r.inventory.Remove(ctx, inventory.Record{Jobs: dropped})
}
