package redact

import (
	"net/http"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
