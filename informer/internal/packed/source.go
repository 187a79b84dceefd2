package packed

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
)

// A Source lists and watches a built-in kind. It delivers entries, unless the Packer has a transform or the
// server answers in JSON. Everything that it delivers has been checked to be of the right kind.
type Source struct {
	Packer    *Packer
	Client    rest.Interface // of any API group
	Kind      schema.GroupVersionKind
	Resource  string
	Namespace string // empty for all
}

// List is a cache.ListWithContextFunc.
func (s Source) List(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	body, err := s.request(opts).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	list, err := s.readList(bufio.NewReader(body))
	if errors.Is(err, wire.ErrMalformed) {
		// Without a status, the error would be retried as often as a refused connection.
		return nil, apierrors.NewInternalError(err)
	}
	return list, err
}

func (s Source) readList(body *bufio.Reader) (_ runtime.Object, err error) {
	kind := s.Kind.GroupVersion().WithKind(s.Kind.Kind + "List")
	if first, _ := body.Peek(1); isJSON(first) {
		data, err := io.ReadAll(body)
		if err != nil {
			return nil, err
		}
		return decodeJSON(data, kind)
	}

	list := &metainternalversion.List{}
	list.ListMeta, err = wire.ReadList(body, kind, func(message []byte) error {
		obj, err := s.accept(watch.Added, message)
		list.Items = append(list.Items, obj)
		return err
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}

// Watch is a cache.WatchFuncWithContext.
func (s Source) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := s.request(opts).Throttle(nil).Stream(ctx) // client-go does not throttle watches either
	if err != nil {
		return nil, err
	}
	events := &eventDecoder{source: s, body: body, in: bufio.NewReaderSize(body, 16)} // only for Peek: frames bypass it
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), events,
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

func (s Source) request(opts metav1.ListOptions) *rest.Request {
	var timeout time.Duration
	if opts.TimeoutSeconds != nil {
		timeout = time.Duration(*opts.TimeoutSeconds) * time.Second
	}
	return s.Client.Get().AbsPath(dynamic.LegacyAPIPathResolverFunc(s.Kind), s.Kind.Group, s.Kind.Version).
		NamespaceIfScoped(s.Namespace, s.Namespace != "").Resource(s.Resource).
		SpecificallyVersionedParams(&opts, scheme.ParameterCodec, s.Kind.GroupVersion()).Timeout(timeout).
		SetHeader("Accept", runtime.ContentTypeProtobuf+", "+runtime.ContentTypeJSON)
}

// accept turns the message of an object into what the informer gets. It may change the message.
func (s Source) accept(what watch.EventType, message []byte) (runtime.Object, error) {
	p := s.Packer
	codec := p.codec.(protobufCodec)
	if what == watch.Bookmark || p.Transformed.Load() {
		if err := codec.schema.Check(message); err != nil {
			return nil, err
		}
		obj := p.newObject()
		if err := codec.decode(message, obj); err != nil {
			return nil, err
		}
		return obj, checkNamed(what, obj)
	}

	message, err := codec.admit(message, p.managers)
	if err != nil {
		return nil, err
	}
	metadata, err := wire.ReadMetadata(message)
	if err != nil || len(metadata.Name) == 0 {
		return nil, cmp.Or(err, errNoName)
	}
	// The last state of a deleted object lives only until the handlers have seen it.
	return p.newEntry(message, metadata, what != watch.Deleted), nil
}

var errNoName = fmt.Errorf("%w: an object has no name", wire.ErrMalformed)

func checkNamed(what watch.EventType, obj runtime.Object) error {
	if named, ok := obj.(metav1.Object); ok && what != watch.Bookmark && named.GetName() == "" {
		return errNoName
	}
	return nil
}

// isJSON goes by the first byte of a response, because client-go does not show the headers of a stream.
// A protobuf list starts with "k8s", and a protobuf watch with a length far below '{' << 24.
func isJSON(first []byte) bool { return string(first) == "{" }

func decodeJSON(data []byte, want schema.GroupVersionKind) (runtime.Object, error) {
	obj, kind, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil || *kind != want {
		return nil, errNotA(want) // the cause may quote a Secret
	}
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // as a typed client does
	return obj, nil
}

func errNotA(kind schema.GroupVersionKind) error {
	return fmt.Errorf("%w: it is not a valid %s", wire.ErrMalformed, kind.Kind)
}

// An eventDecoder is the watch.Decoder of a [Source].
type eventDecoder struct {
	source Source
	body   io.Closer
	in     *bufio.Reader
	next   func() (watch.EventType, runtime.Object, error) // nil until the first byte has shown the encoding
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	if d.next == nil {
		first, err := d.in.Peek(1)
		if err != nil {
			return "", nil, err
		}
		if d.next = d.nextProtobuf; isJSON(first) {
			events := json.NewDecoder(d.in)
			d.next = func() (watch.EventType, runtime.Object, error) { return d.nextJSON(events) }
		}
	}
	return d.next()
}

func (d *eventDecoder) nextProtobuf() (watch.EventType, runtime.Object, error) {
	size, err := wire.ReadFrameSize(d.in)
	if err != nil {
		return "", nil, err
	}
	packer := d.source.Packer
	frame := packer.buffers.Get().(*[]byte)
	defer packer.buffers.Put(frame)
	if *frame, err = wire.ReadFull(d.in, size, *frame); err != nil {
		return "", nil, err
	}
	what, kind, message, err := wire.ParseEvent(*frame)
	if err != nil {
		return "", nil, err
	}

	want := d.kindOf(what)
	if kind != want {
		return "", nil, errNotA(want)
	}
	if what == watch.Error {
		status := &metav1.Status{}
		if status.Unmarshal(message) != nil {
			return "", nil, errNotA(want)
		}
		return what, status, nil
	}
	if what == watch.Deleted {
		packer.encoder.Dropped()
	}
	obj, err := d.source.accept(what, message)
	return what, obj, err
}

func (d *eventDecoder) nextJSON(events *json.Decoder) (watch.EventType, runtime.Object, error) {
	var event metav1.WatchEvent
	err := events.Decode(&event)
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	_, badType := errors.AsType[*json.UnmarshalTypeError](err)
	var partial []byte
	if errors.Is(err, io.ErrUnexpectedEOF) {
		partial, _ = io.ReadAll(events.Buffered()) // it is in memory
	}
	if badSyntax || badType || len(bytes.TrimSpace(partial)) > 0 {
		return "", nil, fmt.Errorf("%w: an event is cut short, or is not JSON", wire.ErrMalformed)
	} else if err != nil {
		return "", nil, err
	}
	what := watch.EventType(event.Type)
	if !wire.IsEventType(what) {
		return "", nil, fmt.Errorf("%w: an event has an unknown type", wire.ErrMalformed)
	}
	obj, err := decodeJSON(event.Object.Raw, d.kindOf(what))
	if err != nil {
		return "", nil, err
	}
	return what, obj, checkNamed(what, obj)
}

func (d *eventDecoder) kindOf(what watch.EventType) schema.GroupVersionKind {
	if what == watch.Error {
		return metav1.Unversioned.WithKind("Status")
	}
	return d.source.Kind
}
