package play

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/clustertest/internal/cluster"
)

// It matches the group, version, namespace, resource, name and subresource, also below a proxy's prefix.
var resourcePath = regexp.MustCompile(`/(?:api|apis/([^/]+))/([^/]+)/(?:namespaces/([^/]+)/)?([^/]+)/?([^/]*)/?([^/]*)`)

// request is what an HTTP request asks of the API server.
type request struct {
	cluster.Ref
	verb, subresource string
	isWrite           bool // it can change a stored object
}

// parse may replace the body of req with a copy.
func parse(req *http.Request) (q request) {
	m := resourcePath.FindStringSubmatch(req.URL.Path)
	if m == nil {
		return q
	}
	q.Group, q.Version, q.Namespace, q.Resource, q.Name, q.subresource = m[1], m[2], m[3], m[4], m[5], m[6]
	if q.Is("status", "finalize") {
		q.Ref, q.subresource = cluster.CoreRef("namespaces", "", q.Namespace), q.Resource
	}
	q.verb = map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}[req.Method]
	dryRun := req.URL.Query().Has("dryRun") || q.verb == "delete" && len(decode[metav1.DeleteOptions](buffer(&req.Body)).DryRun) > 0
	q.isWrite = q.verb != "" && !dryRun && q.Group != "authorization.k8s.io" && q.Group != "authentication.k8s.io" &&
		!slices.Contains([]string{"attach", "exec", "portforward", "proxy", "token"}, q.subresource)
	if req.URL.Query().Get("watch") == "true" {
		q.verb = "watch"
	} else if q.verb == "delete" && q.Name == "" {
		q.verb = "deletecollection"
	}
	return q
}

// isChatter reports whether the request is for an Event or a Lease, which change even at rest.
func (q request) isChatter() bool {
	return q.Is("events", "events.events.k8s.io", "leases.coordination.k8s.io")
}

// decode reads a body in protobuf or JSON. What it cannot read stays empty.
func decode[T any, P interface {
	*T
	Unmarshal([]byte) error
}](body []byte) (into T) {
	var envelope runtime.Unknown
	if message, ok := bytes.CutPrefix(body, []byte("k8s\x00")); ok && envelope.Unmarshal(message) == nil {
		_ = P(&into).Unmarshal(envelope.Raw)
	} else {
		_ = json.Unmarshal(body, &into)
	}
	return into
}
