package engine

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsUnknownPath reports whether the server has no such collection, and so has not looked for the object.
func IsUnknownPath(err error) bool {
	return apierrors.IsNotFound(err) && strings.HasPrefix(statusOf(err).Message, "the server could not find the requested resource")
}

// explainPath adds the two causes of an unknown path, and returns any other error as it is.
func explainPath(err error) error {
	if !IsUnknownPath(err) {
		return err
	}
	return fmt.Errorf("%w: either it does not serve this kind and version, or the client's namespace is missing or not wanted", err)
}
