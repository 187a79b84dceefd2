package wait

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// expirySlack allows for clocks that differ, and for the time between a write and its wait.
const expirySlack = 10 * time.Second

// ttlOf returns the ttlSecondsAfterFinished of a Job that has one.
func ttlOf(obj runtime.Object) (ttl time.Duration, ok bool) {
	switch obj := obj.(type) {
	case *batchv1.Job:
		if seconds := obj.Spec.TTLSecondsAfterFinished; seconds != nil {
			return time.Duration(*seconds) * time.Second, true
		}
	case runtime.Unstructured:
		spec, _ := obj.UnstructuredContent()["spec"].(map[string]any)
		if seconds, ok := field.Integer(spec["ttlSecondsAfterFinished"]); ok && kinds.Workload(workload.KindOf(obj).GroupKind()) == kinds.Job {
			return time.Duration(seconds) * time.Second, true
		}
	}
	return 0, false
}

// jobExpiry tells a Job that the TTL controller may have removed from one that
// someone deleted, or that was never created.
type jobExpiry struct {
	hasTTL bool
	ttl    time.Duration
	// earliestEnd is a time before which the Job had not finished.
	earliestEnd time.Time
}

// expiryOfWritten reads the object that the caller passed. One that no server
// has returned has no creation time, and is taken to have just been written.
func expiryOfWritten(obj workload.Object) jobExpiry {
	e := expiryOfLive(obj)
	if created := obj.GetCreationTimestamp(); !created.IsZero() && created.Time.Before(e.earliestEnd) {
		e.earliestEnd = created.Time
	}
	return e
}

// expiryOfLive reads an object that has just come from the server.
func expiryOfLive(obj workload.Object) jobExpiry {
	ttl, ok := ttlOf(obj)
	return jobExpiry{hasTTL: ok, ttl: ttl, earliestEnd: time.Now()}
}

func (e jobExpiry) couldHaveExpired() bool {
	return e.hasTTL && time.Since(e.earliestEnd)+expirySlack >= e.ttl
}
