package controlplane

import (
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Traffic counts the requests of a client.
type Traffic struct {
	Reads  atomic.Int64 // GET, including lists and watches
	Writes atomic.Int64 // any other method, dry runs included
}

// Requests returns the number of reads and writes.
func (t *Traffic) Requests() int64 { return t.Reads.Load() + t.Writes.Load() }

// Reset sets the counts to zero.
func (t *Traffic) Reset() {
	t.Reads.Store(0)
	t.Writes.Store(0)
}

// Metered returns a copy of config whose requests are counted, and delayed by latency.
func Metered(config *rest.Config, latency time.Duration) (*rest.Config, *Traffic) {
	traffic := &Traffic{}
	return Intercepted(config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet {
			traffic.Reads.Add(1)
		} else {
			traffic.Writes.Add(1)
		}
		time.Sleep(latency)
		return next.RoundTrip(req)
	}), traffic
}

// Intercepted returns a copy of config whose requests go through intercept.
func Intercepted(config *rest.Config, intercept func(req *http.Request, next http.RoundTripper) (*http.Response, error)) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) { return intercept(req, next) })
	})
	return config
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
