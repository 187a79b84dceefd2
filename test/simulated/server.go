// Package simulated is a small API server that can fail in many ways. Real clients reach it over HTTP/2 on
// in-memory connections, so it runs in a testing/synctest bubble, where ten minutes take milliseconds.
//
// It stores what it is sent. It has no discovery, validation, defaults or field management.
package simulated

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
)

// A Server is healthy until Fail is called. It is safe for concurrent use.
type Server struct {
	store store
	http  http.Server

	mu        sync.Mutex
	fault     Fault
	requests  int
	onRequest func()
	conns     []net.Conn
	accepted  chan net.Conn
	closed    chan struct{}
}

// Start returns a server that runs until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{accepted: make(chan net.Conn), closed: make(chan struct{})}
	s.store.init()
	s.http = http.Server{Handler: http.HandlerFunc(s.serve), Protocols: http2Only(), ErrorLog: log.New(io.Discard, "", 0)}
	var wg sync.WaitGroup
	wg.Go(func() { _ = s.http.Serve(listener{s}) })
	t.Cleanup(func() {
		s.Fail(Refused)
		_ = s.http.Close()
		wg.Wait()
	})
	return s
}

// Config returns the configuration for a client with connections of its own, and client-go's defaults.
func (s *Server) Config() *rest.Config {
	return &rest.Config{
		Host:          "http://127.0.0.1",
		ContentConfig: rest.ContentConfig{ContentType: "application/json"},
		Transport:     &http.Transport{DialContext: s.dial, Protocols: http2Only()},
	}
}

// Fail ends the open watches, and answers each new request with the fault.
func (s *Server) Fail(fault Fault) {
	s.mu.Lock()
	s.fault = fault
	s.mu.Unlock()
	if fault.refuses {
		s.closeConnections()
	}
	s.store.endWatches(fault.restarts)
}

// FailAfter is Fail once n more requests have been answered. The next one is the first to meet the fault.
func (s *Server) FailAfter(n int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var seen atomic.Int64
	s.onRequest = func() {
		if seen.Add(1) == int64(n+1) {
			s.Fail(fault)
		}
	}
}

// Recover ends the fault. A request that it has swallowed stays unanswered.
func (s *Server) Recover() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault, s.onRequest = Fault{}, nil
}

// Requests returns the number of requests and refused connections since it was last called.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.requests
	s.requests = 0
	return n
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests++
	onRequest := s.onRequest
	s.mu.Unlock()
	if onRequest != nil {
		onRequest()
	}
	s.mu.Lock()
	fault := s.fault
	s.mu.Unlock()
	switch {
	case fault.refuses: // its connection has been closed
	case fault.answer != nil:
		fault.answer(s, w, r)
	default:
		s.store.ServeHTTP(w, r)
	}
}

func (s *Server) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	s.mu.Lock()
	if s.fault.refuses {
		s.requests++
		s.mu.Unlock()
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	client, server := net.Pipe()
	s.conns = append(s.conns, server)
	s.mu.Unlock()
	select {
	case s.accepted <- server:
		return client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) closeConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
}

func http2Only() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

type listener struct{ *Server }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.closed)
	return nil
}

func (listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
