package wait

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

const defaultGrace = 3 * time.Second

// Options is rollout.WaitOptions, which documents its fields.
type Options struct {
	Progress                       func(verdict.Status)
	Check                          func(runtime.Object) (verdict.Status, error)
	Grace                          time.Duration
	Revision                       int64
	OldPodsGone, Explain, FailFast bool
	RequireStatus                  bool
	MaxRetryDelay                  time.Duration
	Client                         kubernetes.Interface
}

func (o Options) explains() bool { return o.Explain || o.FailFast }

// validate checks what does not depend on the kind.
func (o Options) validate() error {
	switch {
	case o.Revision < 0:
		return workload.ErrNegativeRevision
	case (o.explains() || o.OldPodsGone) && object.IsNil(o.Client):
		return errors.New("the options Explain, FailFast and OldPodsGone need Client")
	}
	return retry.CheckMaxDelay(o.MaxRetryDelay)
}

// validateFor checks that the options apply to the kind.
func (o Options) validateFor(gk schema.GroupKind) error {
	kind := kinds.Workload(gk)
	switch {
	case o.Revision != 0 && !kinds.HasRevisions(kind):
		return fmt.Errorf("the option Revision is for a Deployment, StatefulSet or DaemonSet: %w", errors.ErrUnsupported)
	case o.Revision != 0 && kind != kinds.Deployment && object.IsNil(o.Client):
		return fmt.Errorf("the option Revision needs Client for a %s", kind)
	case o.OldPodsGone && !kinds.ReplacesPods(kind):
		return fmt.Errorf("the option OldPodsGone is for a Deployment, StatefulSet, DaemonSet or ReplicaSet: %w", errors.ErrUnsupported)
	case o.explains() && !kinds.IsExplainable(gk):
		return fmt.Errorf("the options Explain and FailFast are for a workload, Job, Pod or PersistentVolumeClaim: %w", errors.ErrUnsupported)
	}
	return nil
}
