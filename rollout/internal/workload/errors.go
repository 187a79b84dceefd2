package workload

import (
	"errors"
)

// The errors that package rollout exports.
var (
	ErrFailed     = errors.New("rollout failed")
	ErrDeleted    = errors.New("object deleted")
	ErrNoRevision = errors.New("no such revision")
)

// The errors for bad input.
var (
	ErrNilClient        = errors.New("the client is nil")
	ErrNoName           = errors.New("the object has no name")
	ErrNoNamespace      = errors.New("the object has no namespace")
	ErrUnreadable       = errors.New("the object is unreadable")
	ErrNegativeRevision = errors.New("a revision cannot be negative")
)

var errPaused = errors.New("it is paused: resume it first")
