package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The server has no cause type for an immutable field, only these wordings. They
// are anchored, because a message also quotes the caller's value.
var (
	immutableInvalid   = regexp.MustCompile(`: (field is immutable|may not change once set|cannot change roleRef)$`)
	immutableForbidden = regexp.MustCompile(`^Forbidden: (field is immutable when|updates to statefulset spec for fields other than|` +
		`[\w.]+ is immutable after creation|pod updates may not change fields|updates to \w+ are forbidden|may not be changed in an update)`)
)

// immutableError replaces the server's text, which can be a dump of kilobytes.
type immutableError struct {
	paths  []string
	other  []string // causes of another sort in the same refusal
	status error
}

func (e *immutableError) Error() string {
	return strings.Join(append([]string{fmt.Sprintf("%s: %v", strings.Join(e.paths, ", "), ErrImmutable)}, e.other...), "; ")
}

func (e *immutableError) Unwrap() []error { return []error{ErrImmutable, e.status} }

// recognizeImmutable returns any other error as it is.
func recognizeImmutable(err error) error {
	details := statusOf(err).Details
	if !apierrors.IsInvalid(err) || details == nil {
		return err
	}
	immutable := &immutableError{status: err}
	for _, cause := range details.Causes {
		if isImmutable(cause) {
			immutable.paths = append(immutable.paths, cause.Field)
		} else {
			immutable.other = append(immutable.other, cause.Field+": "+cause.Message)
		}
	}
	if len(immutable.paths) == 0 {
		return err
	}
	slices.Sort(immutable.paths)
	immutable.paths = slices.Compact(immutable.paths)
	return immutable
}

func isImmutable(cause metav1.StatusCause) bool {
	switch {
	case strings.HasPrefix(cause.Field, "metadata."): // a failed UID precondition reads the same
		return false
	case cause.Type == metav1.CauseTypeFieldValueInvalid:
		return immutableInvalid.MatchString(cause.Message)
	}
	return cause.Type == metav1.CauseTypeForbidden && immutableForbidden.MatchString(cause.Message)
}
