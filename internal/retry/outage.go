package retry

import (
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// startupDuration is how long a server that was down may take to load its roles and service accounts.
const startupDuration = 20 * time.Second

// An Outage remembers that the server was down a moment ago. The zero value knows of no outage. It is
// safe for concurrent use.
type Outage struct {
	mu          sync.Mutex
	unreachable time.Time // until when a server that could not be reached may be starting
	suspected   time.Time // the same, on weaker evidence: a load balancer said so, or a watch was closed
}

// MayBeStarting reports whether err is a 401 or 403 from a server that was just down. A starting API server
// answers so until it has loaded its service accounts and roles, and nothing in the answer tells the two apart.
func (o *Outage) MayBeStarting(err error) bool {
	if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().Before(o.unreachable) || time.Now().Before(o.suspected)
}

// IsLasting is the function [IsLasting] for a list or a watch, but false for what a starting server may answer.
// That includes 404, since it does not serve every resource at once.
func (o *Outage) IsLasting(err error) bool {
	if apierrors.IsNotFound(err) {
		return !o.IsRecent()
	}
	return IsLasting(err) && !o.MayBeStarting(err)
}

// IsRecent reports whether the server could not be reached a moment ago.
func (o *Outage) IsRecent() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().Before(o.unreachable)
}

// WatchClosed records that the server closed a watch. That may be the only sign of a restart, since a new
// server soon accepts connections, and leaves them waiting until it can answer.
func (o *Outage) WatchClosed() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.suspected = time.Now().Add(startupDuration)
}

// observe records a failure that will be retried after delay.
func (o *Outage) observe(err error, delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	until := time.Now().Add(delay + startupDuration)
	switch status, answered := Status(err); {
	case !answered && connectionFailed(err):
		o.unreachable = until
	case status.Code == http.StatusBadGateway, status.Code == http.StatusServiceUnavailable:
		o.suspected = until
	}
}
