package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
)

var errNegativeRevision = errors.New("a revision cannot be negative")

// checkDeploymentRevision reports that d, whose generation has been observed,
// is not at the revision wanted and is not about to be.
func checkDeploymentRevision(d *appsv1.Deployment, wanted int64) error {
	running, err := strconv.ParseInt(cmp.Or(d.Annotations[revisionAnnotation], "0"), 10, 64)
	if err != nil {
		return fmt.Errorf("cannot get the revision of deployment %q: %w", d.Name, err)
	}
	if running+1 == wanted && awaitsReplicaSet(d) {
		return nil
	}
	return compareRevisions(wanted, running)
}

// compareRevisions words a mismatch as kubectl does.
func compareRevisions(wanted, running int64) error {
	if wanted == running {
		return nil
	}
	return worded(ErrFailed, "desired revision (%d) is different from the running revision (%d)", wanted, running)
}
