package simulated

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// Mapper knows the kinds that a Server serves, which are those of client-go.
var Mapper = testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)

// Put creates or replaces an object, whatever the fault. obj must have its apiVersion and kind.
func (s *Server) Put(obj runtime.Object) { s.store.commit(watch.Modified, toUnstructured(obj)) }

// Delete removes an object, whatever the fault. obj must have its apiVersion and kind.
func (s *Server) Delete(obj runtime.Object) { s.store.commit(watch.Deleted, toUnstructured(obj)) }

func toUnstructured(obj runtime.Object) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		panic(err)
	}
	return &unstructured.Unstructured{Object: content}
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object any             `json:"object"`
}

type change struct {
	what watch.EventType
	obj  *unstructured.Unstructured
}

type key struct{ kind, namespace, name string }

func keyOf(obj *unstructured.Unstructured) key {
	return key{obj.GetKind(), obj.GetNamespace(), obj.GetName()}
}

// A store holds objects and their history. The resourceVersion of history[i] is i+1.
type store struct {
	mu      sync.Mutex
	objects map[key]*unstructured.Unstructured
	history []change
	oldest  int           // the oldest version from which a watch can resume
	changed chan struct{} // closed by the next commit
	ended   chan struct{} // closed to end the open watches
}

func (s *store) init() {
	s.objects, s.history = map[key]*unstructured.Unstructured{}, []change{{}}
	s.changed, s.ended = make(chan struct{}), make(chan struct{})
}

func (s *store) commit(what watch.EventType, obj *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	obj.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	if old := s.objects[keyOf(obj)]; old != nil {
		obj.SetUID(old.GetUID())
	} else if what == watch.Modified {
		what = watch.Added
		obj.SetUID(types.UID("uid-" + obj.GetResourceVersion()))
	}
	if s.objects[keyOf(obj)] = obj; what == watch.Deleted {
		delete(s.objects, keyOf(obj))
	}
	s.history = append(s.history, change{what, obj})
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *store) endWatches(forgetHistory bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if forgetHistory {
		s.history = append(s.history, change{})
		s.oldest = len(s.history)
	}
	close(s.ended)
	s.ended = make(chan struct{})
}

var pathPattern = regexp.MustCompile(`^/(?:api|apis/([^/]+))/([^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

// A request is the part of a URL that selects objects.
type request struct {
	*http.Request
	kind            schema.GroupVersionKind
	namespace, name string
}

func (r request) selects(obj *unstructured.Unstructured) bool {
	byLabels, _ := labels.Parse(r.FormValue("labelSelector"))
	byFields := fields.ParseSelectorOrDie(r.FormValue("fieldSelector"))
	return obj != nil && obj.GetKind() == r.kind.Kind && (r.namespace == "" || r.namespace == obj.GetNamespace()) &&
		byLabels.Matches(labels.Set(obj.GetLabels())) && byFields.Matches(fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()})
}

// encode returns the form of an object that the client accepts.
func (r request) encode(content map[string]any) map[string]any {
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
		return map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": content["metadata"]}
	}
	return content
}

func (s *store) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	notFound := apierrors.NewNotFound(schema.GroupResource{}, raw.URL.Path)
	path := pathPattern.FindStringSubmatch(raw.URL.Path)
	if path == nil {
		writeError(w, notFound)
		return
	}
	kind, err := Mapper.KindFor(schema.GroupVersionResource{Group: path[1], Version: path[2], Resource: path[4]})
	if err != nil {
		writeError(w, notFound)
		return
	}
	r := request{Request: raw, kind: kind, namespace: path[3], name: path[5]}
	s.mu.Lock()
	live := s.objects[key{kind.Kind, r.namespace, r.name}].DeepCopy()
	s.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method == http.MethodGet && r.FormValue("watch") == "true":
		s.watch(w, r)
	case r.Method == http.MethodGet && r.name == "":
		s.list(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodDelete:
		s.write(w, r, live)
	case live == nil:
		writeError(w, apierrors.NewNotFound(schema.GroupResource{Group: path[1], Resource: path[4]}, r.name))
	case r.Method == http.MethodDelete:
		s.commit(watch.Deleted, live)
		fallthrough
	default:
		writeJSON(w, r.encode(live.Object))
	}
}

// write takes a create, an update and any patch as a JSON merge patch.
func (s *store) write(w http.ResponseWriter, r request, live *unstructured.Unstructured) {
	obj := &unstructured.Unstructured{Object: map[string]any{}}
	if live != nil {
		obj = live
	}
	var sent map[string]any
	if err := json.NewDecoder(r.Body).Decode(&sent); err != nil {
		writeError(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	merge(obj.Object, sent)
	obj.SetGroupVersionKind(r.kind)
	obj.SetNamespace(r.namespace)
	if r.name != "" {
		obj.SetName(r.name)
	}
	s.commit(watch.Modified, obj)
	writeJSON(w, obj.Object)
}

func merge(live, patch map[string]any) {
	for name, value := range patch {
		liveFields, _ := live[name].(map[string]any)
		switch fields, _ := value.(map[string]any); {
		case value == nil:
			delete(live, name)
		case fields != nil && liveFields != nil:
			merge(liveFields, fields)
		default:
			live[name] = value
		}
	}
}

func (s *store) snapshot(r request) (items []map[string]any, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	items = []map[string]any{}
	for _, obj := range s.objects {
		if r.selects(obj) {
			items = append(items, r.encode(obj.Object))
		}
	}
	return items, len(s.history)
}

func (s *store) list(w http.ResponseWriter, r request) {
	items, version := s.snapshot(r)
	list := r.encode(r.emptyObject(version, nil))
	list["kind"], list["items"] = list["kind"].(string)+"List", items
	writeJSON(w, list)
}

func (r request) emptyObject(version int, annotations map[string]string) map[string]any {
	return map[string]any{"apiVersion": r.kind.GroupVersion().String(), "kind": r.kind.Kind,
		"metadata": map[string]any{"resourceVersion": strconv.Itoa(version), "annotations": annotations}}
}

func (s *store) watch(w http.ResponseWriter, r request) {
	s.mu.Lock()
	ended, oldest := s.ended, s.oldest
	s.mu.Unlock()
	version, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	if streamList := r.FormValue("sendInitialEvents") == "true"; streamList || version == 0 {
		var items []map[string]any
		items, version = s.snapshot(r)
		for _, item := range items {
			writeJSON(w, event{watch.Added, item})
		}
		if streamList {
			writeJSON(w, event{watch.Bookmark, r.encode(r.emptyObject(version, map[string]string{metav1.InitialEventsAnnotationKey: "true"}))})
		}
	} else if version < oldest {
		writeJSON(w, event{watch.Error, statusOf(apierrors.NewResourceExpired("too old resource version"))})
		return
	}

	for {
		s.mu.Lock()
		changes, changed := s.history[version:], s.changed
		s.mu.Unlock()
		for _, c := range changes {
			if version++; r.selects(c.obj) {
				writeJSON(w, event{c.what, r.encode(c.obj.Object)})
			}
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-ended:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}

func writeError(w http.ResponseWriter, err *apierrors.StatusError) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(err.ErrStatus.Code))
	writeJSON(w, statusOf(err))
}

// writeJSON ignores the error, which only means that the client has gone.
func writeJSON(w io.Writer, v any) { _ = json.NewEncoder(w).Encode(v) }
