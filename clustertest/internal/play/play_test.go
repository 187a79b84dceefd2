package play

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/clustertest/internal/state"
)

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"GET /apis/apps/v1":                                            "",
		"GET /api/v1/pods?watch=true":                                  "watch pods",
		"POST /api/v1/namespaces":                                      "create namespaces, a write",
		"DELETE /api/v1/namespaces/a":                                  "delete namespaces a, a write",
		"DELETE /api/v1/namespaces/a/pods":                             "deletecollection pods a/, a write",
		"PUT /api/v1/namespaces/a/finalize":                            "update namespaces a finalize, a write",
		"PATCH /proxy/c/apis/apps/v1/namespaces/a/deployments/b/scale": "patch deployments.apps a/b scale, a write",
		"PUT /apis/x.io/v1/things/api/status":                          "update things.x.io api status, a write",
		"PUT /api/v1/namespaces/a/secrets/b?dryRun=All":                "update secrets a/b",
		"POST /api/v1/namespaces/a/pods/b/exec":                        "create pods a/b exec",
		"POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews":   "create selfsubjectrulesreviews.authorization.k8s.io",
	} {
		method, target, _ := strings.Cut(line, " ")
		q := parse(httptest.NewRequest(method, target, nil))
		got := strings.TrimSpace(fmt.Sprint(q.verb, " ", q.Ref, " ", q.subresource))
		if q.isWrite {
			got += ", a write"
		}
		assert.Equal(t, want, got, line)
	}
}

func TestDeleteWithDryRunInItsBodyIsNoWrite(t *testing.T) {
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		for _, dryRun := range [][]string{nil, {metav1.DryRunAll}} {
			body, err := runtime.Encode(info.Serializer, &metav1.DeleteOptions{DryRun: dryRun})
			require.NoError(t, err)
			req := httptest.NewRequest(http.MethodDelete, "/api/v1/namespaces/a/pods/b", bytes.NewReader(body))
			assert.Equal(t, dryRun == nil, parse(req).isWrite, "%s, dry run %v", mediaType, dryRun)
			assert.Equal(t, body, buffer(&req.Body), "the body can still be sent")
		}
	}
}

func TestDecodeFindsTheNameInEachEncoding(t *testing.T) {
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		body, err := runtime.Encode(info.Serializer, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Type: "b"})
		require.NoError(t, err)
		assert.Equal(t, "a", decode[metav1.PartialObjectMetadata](body).Name, mediaType)
		assert.Empty(t, decode[metav1.PartialObjectMetadata](body[:6]).Name, mediaType)
	}
}

func TestFaultsAreAtEachWriteOfEitherRunWhateverTheOrder(t *testing.T) {
	create := func(name string) write { return write{verb: "create", kind: "Pod", name: name} }
	status := write{verb: "update", subresource: "status", kind: "A", name: "a"}
	var got []string
	for _, f := range faultsAt([]write{create("fixed"), create("x-1"), create("x-2"), status}, []write{status, create("x-3"), create("x-4"), create("fixed"), status}) {
		if f.kind == "lost" {
			got = append(got, fmt.Sprint(f.write, " ", f.nth))
		}
	}
	assert.Equal(t, []string{"create Pod fixed 1", "create Pod x-1 1", "create Pod x-2 2", "update status of A a 1", "update status of A a 2"}, got)
}

func TestLoopsAreFound(t *testing.T) {
	before, after := state.Fields{"n": "1"}, state.Fields{"n": "2"}
	owner := write{kind: "A", name: "a"}
	child := func(i int) write { return write{kind: "B", name: fmt.Sprint(i)} }
	for name, tt := range map[string]struct {
		pass     func(l *ledger, i int) error
		min, max int // the pass that is reported
	}{
		"one object":    {func(l *ledger, _ int) error { return l.changed(owner, before, after) }, 30, 30},
		"ignored field": {func(l *ledger, _ int) error { return l.changed(owner, before, before) }, 150, 151},
		"a status that counts new children": {func(l *ledger, i int) error {
			return errors.Join(l.changed(child(i), nil, after), l.changed(owner, before, after))
		}, 990, 1000},
	} {
		var l ledger
		l.beginStep(0, false)
		pass := 1
		for ; pass < 2000 && tt.pass(&l, pass) == nil; pass++ {
		}
		assert.True(t, tt.min <= pass && pass <= tt.max, "%s: pass %d", name, pass)
	}
}

func TestRejectionsAtAFixedPaceAreFound(t *testing.T) {
	var l ledger
	l.beginStep(0, false)
	start := time.Now()
	for second := range 16 {
		require.NoError(t, l.rejected("a", assert.AnError, start.Add(time.Duration(second)*time.Second)))
	}
	assert.ErrorIs(t, l.rejected("a", assert.AnError, start.Add(16*time.Second)), assert.AnError)
}

func TestRedactHidesEachFormAndKeepsTheCause(t *testing.T) {
	var l ledger
	l.learn(state.Fields{"kind": "Secret", "data.a": "top\nsecret", "metadata.name": "visible"})
	err := l.redact(fmt.Errorf("%w visible %s %[2]q %[2]v dG9wCnNlY3JldA==", errStopped, []byte("top\nsecret")))
	require.ErrorIs(t, err, errStopped)
	assert.EqualError(t, err, errStopped.Error()+" visible"+strings.Repeat(" <redacted>", 4))
}

func TestClock(t *testing.T) {
	run := func(c *clock, each func()) (err error) {
		for i := 0; i < 1000 && err == nil; i++ {
			each()
			err = c.advance(time.Second)
		}
		return err
	}
	var unstarted, waiting, polling, busy clock
	assert.ErrorContains(t, run(&unstarted, func() {}), "the operator made no request")
	assert.Zero(t, unstarted.idle)

	waiting.begin(request{})
	assert.ErrorContains(t, run(&waiting, func() {}), "still waiting")
	assert.Zero(t, waiting.idle, "an open request is no rest")

	assert.Error(t, run(&polling, func() { polling.begin(request{}); polling.open-- }))
	assert.GreaterOrEqual(t, polling.idle, time.Second, "a repeated request is rest")

	assert.ErrorContains(t, run(&busy, func() { busy.touch("a write") }), "no rest after 4s; the last sign of work: a write")
}

func TestInOrderReturnsTheFirstErrorByIndexAndStops(t *testing.T) {
	var calls atomic.Int64
	second := make(chan struct{})
	assert.EqualError(t, inOrder(100, 2, func(i int) error {
		if calls.Add(1); i == 0 {
			<-second
		} else {
			close(second)
		}
		return fmt.Errorf("%d", i)
	}), "0")
	assert.EqualValues(t, 2, calls.Load())
}
