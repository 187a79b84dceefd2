package simulated

import (
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Fault is a way for a Server to fail.
type Fault struct {
	refuses, restarts bool
	answer            func(*Server, http.ResponseWriter, *http.Request)
}

var (
	// Refused closes every connection, and refuses new ones.
	Refused = Fault{refuses: true}
	// Stopped is Refused, after which no earlier watch can be resumed.
	Stopped = Fault{refuses: true, restarts: true}
	// Reset closes the connection on which a request arrives.
	Reset = Fault{answer: func(s *Server, _ http.ResponseWriter, _ *http.Request) { s.closeConnections() }}
	// Silent never answers, though the connection stays healthy.
	Silent = Fault{answer: func(_ *Server, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}
	// Garbage answers 200 with what is not JSON.
	Garbage = Fault{answer: func(_ *Server, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "<html>Please sign in</html>")
	}}
	// Cut answers 200, and aborts in the middle of the first object.
	Cut = Fault{answer: func(_ *Server, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"metadata":{"na`)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}}
)

// Answers returns the fault of answering with a status code, and with Retry-After unless that is 0.
// The message is "simulated" and the code.
func Answers(code, retryAfter int) Fault {
	status := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", retryAfter, false).ErrStatus
	if status.Message = "simulated " + strconv.Itoa(code); code == http.StatusGone {
		status.Reason = metav1.StatusReasonExpired
	}
	return Fault{answer: func(_ *Server, w http.ResponseWriter, _ *http.Request) {
		if retryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(retryAfter))
		}
		writeError(w, &apierrors.StatusError{ErrStatus: status})
	}}
}
