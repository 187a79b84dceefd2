package rollout

import (
	"errors"
	"fmt"
)

var (
	// ErrFailed means that a rollout has failed.
	ErrFailed = errors.New("rollout failed")
	// ErrDeleted means that an object is gone, is being deleted, or has been
	// replaced by another of its name.
	ErrDeleted = errors.New("object deleted")
)

var (
	errNilObject    = errors.New("the object is nil")
	errNilClient    = errors.New("the client is nil")
	errNoName       = errors.New("the object has no name")
	errNoNamespace  = errors.New("the object has no namespace")
	errUnreadable   = errors.New("the object is unreadable")
	errNotOneObject = fmt.Errorf("it is not a single object: %w", errors.ErrUnsupported)
)

// failure is the form of every error that the package returns.
func failure(verb string, obj any, cause error) error {
	return fmt.Errorf("%s %s: %w", verb, refOf(obj), cause)
}

// wordedError wraps a cause without repeating its text.
type wordedError struct {
	text  string
	cause error
}

func worded(cause error, format string, args ...any) error {
	return wordedError{fmt.Sprintf(format, args...), cause}
}

func (e wordedError) Error() string { return e.text }
func (e wordedError) Unwrap() error { return e.cause }
