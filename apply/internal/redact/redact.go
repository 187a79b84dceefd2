// Package redact keeps a Secret's values out of errors that echo them.
//
// Hiding a word in a text that the reader knows would give that word away. So only
// text that can quote a request is touched, and never the names that an error is about.
package redact

import (
	"errors"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Error returns err, the error of one request, without the values of the given
// Secret contents. An error that echoes none is returned as it is. Otherwise the
// result answers errors.Is as err does, and unwraps to as much of its chain as is clean.
func Error(err error, secrets ...map[string]any) error {
	if err == nil {
		return nil
	}
	var apiStatus apierrors.APIStatus
	if !errors.As(err, &apiStatus) {
		return otherError(err, newScrubber(secrets))
	}
	if !mayEcho(apiStatus.Status()) {
		return err
	}
	s, status := newScrubber(secrets), new(apiStatus.Status()).DeepCopy()
	text := s.scrub(err.Error())
	changed := text != err.Error()
	if status.Message == err.Error() {
		status.Message = text
	} else {
		status.Message = s.scrub(status.Message)
	}
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = s.scrub(cause.Message)
		}
		changed = changed || !slices.Equal(status.Details.Causes, apiStatus.Status().Details.Causes)
	}
	if !changed {
		return err
	}
	return newRedacted(err, text, &apierrors.StatusError{ErrStatus: *status})
}

// otherError handles an error that is not the server's answer.
func otherError(err error, s *scrubber) error {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return err // the connection failed, which tells of a URL and never of a body
	}
	text := s.scrub(err.Error())
	if text == err.Error() {
		return err
	}
	cause := errors.Unwrap(err)
	for cause != nil && s.scrub(cause.Error()) != cause.Error() {
		cause = errors.Unwrap(cause)
	}
	return newRedacted(err, text, cause)
}

type redacted struct {
	text  string
	cause error
	is    func(error) bool // a function, so that a formatter cannot reach the original
}

func newRedacted(original error, text string, cause error) error {
	return &redacted{text, cause, func(target error) bool { return errors.Is(original, target) }}
}

func (r *redacted) Error() string        { return r.text }
func (r *redacted) Unwrap() error        { return r.cause }
func (r *redacted) Is(target error) bool { return r.is(target) }
