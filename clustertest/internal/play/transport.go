package play

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing/iotest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/clustertest/internal/cluster"
	"github.com/oarlock-go/oarlock/clustertest/internal/state"
)

const refusal = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"InternalError","code":500,"message":"clustertest injected this error"}`

var (
	errStopped = errors.New("clustertest has stopped this client") // no network error, so that nobody retries
	// RBAC's refusal names the verb that is lacking, which for an apply may be create.
	forbidden = regexp.MustCompile(`User ".*" cannot (\S+) resource "(\S+)" in API group "(\S*)"`)
)

// transport carries the requests of a step, or of one start of the operator. They fail once life has ended.
type transport struct {
	*run
	life       context.Context
	isOperator bool
	next       http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	req = req.Clone(req.Context())
	q := parse(req)
	if q.isWrite {
		t.writing.RLock()
		defer t.writing.RUnlock()
	}
	t.locked(func() {
		if t.life.Err() != nil {
			err = errStopped
		} else if t.isOperator {
			t.begin(q)
		}
	})
	if err == nil && t.isOperator {
		defer t.locked(func() { t.open-- })
	}
	if err = cmp.Or(err, req.Context().Err(), t.claim(q)); err != nil {
		return nil, err
	}
	if t.mayRead && q.verb == "" && slices.Contains([]string{"", "status", "scale"}, q.subresource) {
		req.Header.Del(authenticationv1.ImpersonateUserHeader)
	}
	if q.isWrite {
		resp, err = t.write(req, q)
	} else {
		resp, err = t.next.RoundTrip(req)
	}
	if err == nil && t.isOperator && resp.StatusCode == http.StatusForbidden {
		if m := forbidden.FindStringSubmatch(decode[metav1.Status](buffer(&resp.Body)).Message); m != nil {
			lacks := fmt.Errorf("the operator lacks the verb %q on the resource %q in the API group %q", m[1], m[2], m[3])
			// A library may try a read and do without it, so a read fails the run only if it is repeated, or is an informer's.
			if q.verb == "" && !req.URL.Query().Has("resourceVersion") {
				t.locked(func() {
					t.touch(lacks.Error())
					t.lacks = strings.Replace(t.lacks, lacks.Error()+"\n", "", 1) + lacks.Error() + "\n"
					lacks = t.rejected(lacks.Error(), lacks, time.Now())
				})
			}
			_ = t.failOn(lacks)
		}
	}
	return resp, err
}

// write sends a write, records it, and makes it fail if it is the one with the fault. It reads the object before
// and after, since the answer does not say what changed: that to the removal of the last finalizer looks like a no-op.
func (t *transport) write(req *http.Request, q request) (*http.Response, error) {
	ctx, cancel := cluster.Detach(req.Context())
	defer cancel()
	req = req.WithContext(ctx)
	body := buffer(&req.Body)
	sent := decode[metav1.PartialObjectMetadata](body)
	if q.Name == "" && q.verb == "create" && len(rest.IsValidPathSegmentName(sent.Name)) == 0 {
		q.Name = sent.Name
	}
	if err := t.claim(q); err != nil {
		return nil, err
	}
	before := t.look(req, q)
	if w := t.identify(q, sent.GenerateName); t.isDue("refused", w) && t.wouldChange(req, body, before) && t.fire("refused", w) {
		return &http.Response{StatusCode: http.StatusInternalServerError, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(refusal))}, nil
	}

	resp, err := t.next.RoundTrip(req)
	var status metav1.Status // its code is 0 if there was no answer
	if err == nil {
		answer := buffer(&resp.Body)
		if resp.StatusCode >= http.StatusBadRequest {
			status = decode[metav1.Status](answer)
		} else if q.verb == "create" && q.Name == "" {
			q.Name = decode[metav1.PartialObjectMetadata](answer).Name
		}
		status.Code = int32(resp.StatusCode)
	}
	w := t.identify(q, sent.GenerateName)
	switch changed := t.record(q, w, status, before, t.look(req, q)); {
	case changed && t.fire("killed", w):
		return nil, errStopped
	case changed && t.fire("lost", w):
		return nil, fmt.Errorf("clustertest dropped the answer: %w", io.ErrUnexpectedEOF)
	}
	return resp, err
}

// record enters a write in the ledger, and reports whether it is one by which the operator changed something.
func (t *transport) record(q request, w write, status metav1.Status, before, after *unstructured.Unstructured) (changed bool) {
	old, now := state.Flatten(before, t.Ignore), state.Flatten(after, t.Ignore)
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.Name != "" {
		e := t.track(q.Ref, before != nil)
		e.compared, e.isLeaderLease = !q.isChatter(), t.isOperator && q.Is("leases.coordination.k8s.io")
		if !e.existed && after != nil && (status.Code == http.StatusCreated && q.subresource == "" || status.Code == 0 && before == nil) {
			e.created = after.GetUID()
		}
	}
	switch {
	case !t.isOperator || q.isChatter():
	case status.Reason == metav1.StatusReasonAlreadyExists, status.Code == http.StatusNotFound && q.verb == "delete": // Correct operators ask for what is so already.
	case status.Code == 0 || status.Code >= http.StatusBadRequest:
		t.touch(fmt.Sprintf("the write %q failed", w))
		_ = t.failOn(t.rejected(w.target(), t.explain(w, status), time.Now()))
	default:
		delete(t.rejections, w.target())
		if changed = !maps.Equal(old, now); changed {
			t.touch(fmt.Sprintf("the write %q", w))
			t.writes, t.rejections = append(t.writes, w), map[string]rejection{}
		}
		if changed || before != nil && after != nil && before.GetResourceVersion() != after.GetResourceVersion() {
			_ = t.failOn(t.changed(w, old, now))
		}
	}
	return changed
}

// look reads the object that a write is aimed at, as the administrator. If it cannot, it ends the run.
// For a collection, one of the objects that are still to be deleted stands for them all.
func (t *transport) look(req *http.Request, q request) (obj *unstructured.Unstructured) {
	var err error
	if q.Name != "" {
		obj, err = t.Client.Get(req.Context(), q.Ref)
	} else if query := req.URL.Query(); q.verb == "deletecollection" {
		var all []unstructured.Unstructured
		all, err = t.Client.List(req.Context(), q.Ref, metav1.ListOptions{LabelSelector: query.Get("labelSelector"), FieldSelector: query.Get("fieldSelector")})
		if i := slices.IndexFunc(all, func(o unstructured.Unstructured) bool { return o.GetDeletionTimestamp() == nil }); i >= 0 {
			obj = &all[i]
		}
	}
	if t.failOn(err) == nil && q.Is("secrets") {
		t.locked(func() { t.learn(state.Flatten(obj, nil)) })
	}
	return obj
}

func (t *transport) identify(q request, generateName string) (w write) {
	kind := cmp.Or(t.Resources[q.GroupVersionResource].Kind, q.GroupResource().String())
	t.locked(func() {
		w = write{t.step, q.verb, q.subresource, kind, state.Name(t.namespace, q.Namespace, cmp.Or(q.Name, generateName))}
	})
	return w
}

// wouldChange keeps a refusal from being spent on a write that changes nothing.
func (t *transport) wouldChange(req *http.Request, body []byte, before *unstructured.Unstructured) bool {
	if req.Method == http.MethodDelete { // Its options are in its body, so it would ignore the parameter dryRun.
		return before != nil && before.GetDeletionTimestamp() == nil
	}
	trial := req.Clone(req.Context())
	trial.URL.RawQuery, trial.Body = strings.TrimPrefix(req.URL.RawQuery+"&dryRun=All", "&"), io.NopCloser(bytes.NewReader(body))
	trial.Header.Set("Accept", "application/json")
	resp, err := t.next.RoundTrip(trial) //nolint:bodyclose // buffer closes it
	var result unstructured.Unstructured
	return err == nil && result.UnmarshalJSON(buffer(&resp.Body)) == nil && resp.StatusCode < http.StatusBadRequest &&
		!maps.Equal(state.Flatten(before, t.Ignore), state.Flatten(&result, t.Ignore))
}

// isDue reports whether w is the write for that fault. A refusal comes before the write is counted, and the others after.
func (t *transport) isDue(kind string, w write) (due bool) {
	if f := t.fault; t.isOperator && f != nil && f.kind == kind && f.count(w) > 0 {
		t.locked(func() {
			due = t.fired == "" && (f.count(t.writes...) >= f.nth || kind == "refused" && f.count(t.writes...) == f.nth-1)
		})
	}
	return due
}

// fire lets the fault happen if it is due.
func (t *transport) fire(kind string, w write) (due bool) {
	if t.isDue(kind, w) {
		t.locked(func() {
			due, t.fired = t.fired == "", fault{write: w, kind: kind, nth: t.fault.nth}.String()
			if t.touch("the fault"); due && kind == "killed" {
				t.stopOperator()
			}
		})
	}
	return due
}

// buffer reads a body, and leaves it to be read again, with the same error if it breaks off.
func buffer(body *io.ReadCloser) []byte {
	if *body == nil || *body == http.NoBody {
		return nil
	}
	defer (*body).Close()
	data, err := io.ReadAll(*body)
	*body = io.NopCloser(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(cmp.Or(err, io.EOF))))
	return data
}
