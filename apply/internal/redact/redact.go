// Package redact keeps a Secret's values out of errors that echo them.
//
// Hiding a word in a text that the reader knows would give that word away. So only
// text that can quote a request is touched, and never the names that an error is about.
package redact

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Error returns err, the error of one request, without the values of the given
// Secret contents. An error that echoes none is returned as it is. Otherwise the
// result answers errors.Is as err does, and unwraps to as much of its chain as is clean.
func Error(err error, secrets ...map[string]any) error {
	if err == nil || len(secrets) == 0 {
		return err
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

var (
	// denial introduces the words of a webhook or a policy, which may come with any status code.
	denial = regexp.MustCompile(`denied (the )?request`)

	// stockMessage matches the server's own messages among those of a code that others can have too.
	stockMessage = regexp.MustCompile(`^(secrets "[\w.-]+" is forbidden: (User "[^"]*" cannot \w+ resource "secrets"|` +
		`unable to create new content in namespace|exceeded quota: |status unknown for quota)|` +
		`(Internal error occurred: )?(etcdserver: |rpc error: |failed calling webhook "[^"]*": failed to call webhook: Post "))`)

	// stockPhrase matches the server's fixed words within a message that may also quote a value.
	stockPhrase = regexp.MustCompile(`[Ss]ecrets? "[\w.-]+"( is (invalid|forbidden))?|admission webhook "[\w.-]+" denied the request|` +
		`ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request|Internal error occurred|failed calling webhook "[\w.-]+"|` +
		`failed to create typed patch object \([\w./;=, -]*\)|field not declared in schema|` +
		`(\b(data|type|immutable|metadata)[\w.]*(\[[\w./-]*\])?: )?\b(Invalid value|Required value|Forbidden|Too long)\b|` +
		"field is immutable( when `immutable` is set)?|<secret contents redacted>")
)

// mayEcho reports whether the status can quote the content of a request.
func mayEcho(status metav1.Status) bool {
	if denial.MatchString(status.Message) {
		return true
	}
	switch status.Code {
	case http.StatusUnauthorized, http.StatusNotFound, http.StatusConflict, http.StatusRequestEntityTooLarge,
		http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		// client-go quotes an answer that is no Status, and a proxy may have put anything there.
		return status.Details != nil && len(status.Details.Causes) > 0 && status.Details.Causes[0].Type == metav1.CauseTypeUnexpectedServerResponse &&
			status.Code != http.StatusNotFound
	}
	return !stockMessage.MatchString(status.Message)
}
