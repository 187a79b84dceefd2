package main

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// network lies between the controller and the API server.
type network struct {
	config *rest.Config
	dialer *connrotation.Dialer
	faulty atomic.Bool

	writes, throttled, lost, drops atomic.Int64
	lastWrite                      atomic.Pointer[string]
}

func newNetwork(server *rest.Config) *network {
	n := &network{dialer: connrotation.NewDialer(new(net.Dialer).DialContext)}
	n.config = controlplane.Intercepted(server, n.carry)
	n.config.Dial = n.dialer.DialContext
	return n
}

// drop closes every connection, with the watches and requests on it.
func (n *network) drop() {
	n.drops.Add(1)
	n.dialer.CloseAll()
}

// carry, while the network is faulty, answers 3% of requests with a 429, and
// loses the answer to 2% of writes after the server has made them.
func (n *network) carry(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	write := req.Method != http.MethodGet
	if write {
		n.lastWrite.Store(new(req.Method + " " + req.URL.Path))
		n.writes.Add(1)
	}
	if !n.faulty.Load() {
		return next.RoundTrip(req)
	}
	if rand.IntN(100) < 3 {
		n.throttled.Add(1)
		return &http.Response{
			StatusCode: http.StatusTooManyRequests, Request: req,
			Header: http.Header{"Retry-After": {"1"}, "Content-Type": {"text/plain"}},
			Body:   io.NopCloser(strings.NewReader("Too many requests, please try again later.")),
		}, nil
	}
	response, err := next.RoundTrip(req)
	if err == nil && write && rand.IntN(100) < 2 {
		n.lost.Add(1)
		return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
	}
	return response, err
}
