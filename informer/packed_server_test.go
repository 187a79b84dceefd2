package informer_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/internal/packed/packedtest"
)

// A wireServer answers every request with the objects of one kind, encoded by Kubernetes' own serializers. It is an
// http.RoundTripper and opens no socket, so it works in a synctest bubble. It ignores selectors.
type wireServer struct {
	Kind      schema.GroupVersionKind
	JSON      bool // whatever the client accepts
	NoStreams bool // as before Kubernetes 1.32
	PageSize  int  // of a list, if not zero

	mu       sync.Mutex
	objects  map[string]informer.AnyObject
	history  [][]byte // the event that made version i+2
	expired  int      // the versions before this one cannot be watched
	watches  []chan []byte
	damage   func([]byte) []byte
	requests []*http.Request
}

// Config returns a client's configuration.
func (s *wireServer) Config() *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1", Transport: s, QPS: -1}
}

// RESTClient returns a client that can decode every built-in kind.
func (s *wireServer) RESTClient() rest.Interface {
	config := s.Config()
	config.GroupVersion = new(s.Kind.GroupVersion())
	config.NegotiatedSerializer = serializer.NewCodecFactory(packedtest.Scheme()).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	utilruntime.Must(err)
	return client
}

// ListWatch returns client-go's way to read the objects.
func (s *wireServer) ListWatch() cache.ListerWatcher {
	return cache.NewListWatchFromClient(s.RESTClient(), "objects", "", fields.Everything())
}

// Send records a change, and tells the open watches. It sets the object's resourceVersion.
func (s *wireServer) Send(what watch.EventType, obj informer.AnyObject) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = map[string]informer.AnyObject{}
	}
	obj.SetResourceVersion(strconv.Itoa(s.version() + 1))
	key := cache.MetaObjectToName(obj).String()
	if s.objects[key] = obj.DeepCopyObject().(informer.AnyObject); what == watch.Deleted {
		delete(s.objects, key)
	}
	frame := s.Frame(what, obj)
	s.history = append(s.history, frame)
	s.broadcast(frame)
}

// Miss records changes that no watch gets. The watches then end, and cannot be resumed.
func (s *wireServer) Miss(changes func()) {
	s.mu.Lock()
	watches := s.watches
	s.watches = nil
	s.mu.Unlock()
	changes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = s.version()
	for _, w := range watches {
		close(w)
	}
}

// Damage changes what each later list and watch sends first, until it is called with nil. A damaged watch ends there.
func (s *wireServer) Damage(damage func([]byte) []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damage = damage
}

// Interrupt writes bytes to the open watches, and ends them.
func (s *wireServer) Interrupt(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broadcast(data)
	for _, w := range s.watches {
		close(w)
	}
	s.watches = nil
}

// Requests returns all that it has had.
func (s *wireServer) Requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *wireServer) version() int { return len(s.history) + 1 }

func (s *wireServer) broadcast(data []byte) {
	for _, w := range s.watches {
		w <- data
	}
}

// RoundTrip implements http.RoundTripper.
func (s *wireServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	query := r.URL.Query()
	from, _ := strconv.Atoi(query.Get("resourceVersion"))

	var first []byte
	switch streamed := query.Has("sendInitialEvents"); {
	case !query.Has("watch"):
		skip, _ := strconv.Atoi(query.Get("continue"))
		first = s.list(skip)
	case streamed && s.NoStreams:
		status := apierrors.NewInvalid(schema.GroupKind{Kind: "ListOptions"}, "", nil).ErrStatus
		return s.respond(http.StatusUnprocessableEntity, io.NopCloser(bytes.NewReader(s.encode(&status, s.Kind)))), nil
	case streamed:
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			first = append(first, s.Frame(watch.Added, s.objects[key])...)
		}
		bookmark := packedtest.New(s.Kind)
		bookmark.SetResourceVersion(strconv.Itoa(s.version()))
		bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		first = append(first, s.Frame(watch.Bookmark, bookmark)...)
	case from < s.expired:
		first = s.Frame(watch.Error, &apierrors.NewResourceExpired("too old resource version").ErrStatus)
	default:
		first = slices.Concat(s.history[max(from, 1)-1:]...)
	}

	if s.damage != nil {
		first = s.damage(first)
	}
	if s.damage != nil || !query.Has("watch") {
		return s.respond(http.StatusOK, io.NopCloser(bytes.NewReader(first))), nil
	}
	return s.respond(http.StatusOK, s.stream(r, first)), nil
}

func (s *wireServer) stream(r *http.Request, first []byte) io.ReadCloser {
	events := make(chan []byte, 10_000)
	events <- first
	s.watches = append(s.watches, events)
	body, out := io.Pipe()
	go func() {
		defer out.Close()
		for {
			select {
			case <-r.Context().Done():
				return
			case data, open := <-events:
				if !open {
					return
				}
				if len(data) > 0 {
					_, _ = out.Write(data) // it fails once the client has closed the body
				}
			}
		}
	}()
	return body
}

func (s *wireServer) respond(code int, body io.ReadCloser) *http.Response {
	contentType := runtime.ContentTypeProtobuf
	if s.JSON {
		contentType = runtime.ContentTypeJSON
	}
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

func (s *wireServer) list(skip int) []byte {
	kind := s.Kind.GroupVersion().WithKind(s.Kind.Kind + "List")
	list, err := packedtest.Scheme().New(kind)
	utilruntime.Must(err)
	page := list.(metav1.ListInterface)
	page.SetResourceVersion(strconv.Itoa(s.version()))
	keys := slices.Sorted(maps.Keys(s.objects))[skip:]
	if s.PageSize > 0 && len(keys) > s.PageSize {
		keys = keys[:s.PageSize]
		page.SetContinue(strconv.Itoa(skip + s.PageSize))
	}
	var items []runtime.Object
	for _, key := range keys {
		items = append(items, s.objects[key])
	}
	utilruntime.Must(meta.SetList(list, items))
	return s.encode(list, kind)
}

// Frame encodes one event of a watch.
func (s *wireServer) Frame(what watch.EventType, obj runtime.Object) []byte {
	event := &metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: s.encode(obj, s.Kind)}}
	if s.JSON {
		data, err := json.Marshal(event)
		utilruntime.Must(err)
		return append(data, '\n')
	}
	data, err := event.Marshal()
	utilruntime.Must(err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func (s *wireServer) encode(obj runtime.Object, kind schema.GroupVersionKind) (data []byte) {
	if _, isStatus := obj.(*metav1.Status); isStatus {
		kind = metav1.Unversioned.WithKind("Status")
	}
	obj = obj.DeepCopyObject()
	obj.GetObjectKind().SetGroupVersionKind(kind)
	var err error
	if s.JSON {
		data, err = json.Marshal(obj)
	} else {
		data, err = runtime.Encode(protobuf.NewSerializer(nil, nil), obj)
	}
	utilruntime.Must(err)
	return data
}
