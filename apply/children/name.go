package children

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/internal/kind"
)

// Names are a stored format, which docs/compatibility.md specifies: a change would make Prune delete users' children.
// So these rules are written out here, and do not follow those of later Kubernetes releases.
var (
	dnsSubdomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	dnsLabel     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	serviceName  = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	separators   = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name returns the name for a child of example's kind, such as &corev1.Service{}. It is "owner-suffix", or
// the owner's name alone for an empty suffix, wherever the kind allows that. A name that is too long, or has a
// character that the kind forbids, is shortened and ends in a hash of owner and suffix, so that it stays distinct.
//
// For a cluster-scoped child of a namespaced owner, end the suffix in a dot and the owner's namespace, which has no dot.
// Later releases will give the same name for the same input.
func Name(example apply.Object, owner, suffix string) string {
	name := owner
	if suffix != "" {
		name += "-" + suffix
	}
	limit, form := nameRule(example)
	if len(name) <= limit && form.MatchString(name) {
		return name
	}
	const maxSuffix = 20
	sum := sha256.Sum256([]byte(owner + "/" + suffix))
	tail := strings.TrimPrefix(fmt.Sprintf("%s-%x", shorten(suffix, maxSuffix), sum[:5]), "-")
	if head := shorten(owner, limit); head == "" || head[0] < 'a' {
		owner = "x" + head
	}
	return shorten(owner, limit-len(tail)-1) + "-" + tail
}

func nameRule(example apply.Object) (limit int, form *regexp.Regexp) {
	gvk, _ := kind.Of(example, nil) // an unknown Go type is a custom resource
	switch gvk.GroupKind().String() {
	case "Service":
		return 63, serviceName
	case "Namespace":
		return 63, dnsLabel
	case "Job.batch": // an indexed Job's pods have its name and an index as their host names
		return 57, dnsLabel
	case "StatefulSet.apps", "CronJob.batch": // their controllers add 11 characters, and put the result in a label
		return 52, dnsLabel
	case "Deployment.apps", "DaemonSet.apps": // they add 11 characters to name a revision
		return 242, dnsSubdomain
	}
	return 253, dnsSubdomain
}

// shorten returns at most limit letters, digits and inner hyphens.
func shorten(text string, limit int) string {
	text = strings.TrimLeft(separators.ReplaceAllString(text, "-"), "-")
	return strings.TrimRight(text[:min(len(text), limit)], "-")
}
