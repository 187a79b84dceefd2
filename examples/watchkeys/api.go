package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/watchkeys"
)

// api serves one resource.
type api struct {
	resource watchkeys.Resource
	store    *store
}

func serve(mux *http.ServeMux, plural, kind string) {
	a := api{resource: watchkeys.For(schema.GroupResource{Resource: plural}, true), store: newStore(kind)}
	a.resource.StreamingLists = true
	collection := "/api/v1/namespaces/{namespace}/" + plural
	mux.Handle("GET /api/v1/"+plural, handler(a.get))
	mux.Handle("GET "+collection, handler(a.get))
	mux.Handle("PUT "+collection+"/{name}", handler(a.put))
	mux.Handle("DELETE "+collection+"/{name}", handler(a.delete))
}

func (a api) get(w http.ResponseWriter, r *http.Request) error {
	var opts metav1.ListOptions
	if err := scheme.ParameterCodec.DecodeParameters(r.URL.Query(), metav1.SchemeGroupVersion, &opts); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	plan, err := a.resource.Resolve(r.PathValue("namespace"), opts)
	if err != nil {
		return err
	}
	ctx := r.Context()
	if !opts.Watch {
		return a.list(ctx, w, plan)
	}
	if seconds := opts.TimeoutSeconds; seconds != nil && *seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(*seconds, 3600))*time.Second)
		defer cancel()
	}
	return a.watch(ctx, w, plan)
}

func (a api) watch(ctx context.Context, w http.ResponseWriter, plan watchkeys.Plan) error {
	events, err := watchkeys.Watch(ctx, a.store, plan, watchkeys.WatchOptions{})
	if err != nil {
		return err
	}
	defer events.Stop()
	response := http.NewResponseController(w)
	_ = response.Flush() // a client that has gone ends ctx, and with it the events
	for event := range events.ResultChan() {
		send(w, metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Object: event.Object}})
		_ = response.Flush()
	}
	return nil
}

func (a api) list(ctx context.Context, w http.ResponseWriter, plan watchkeys.Plan) error {
	if _, err := plan.Rest.Matches(a.store.New()); err != nil {
		return err // an unknown field, even when there are no objects
	}
	snapshot, err := a.store.List(ctx, plan.Key, plan.Recursive)
	if err != nil {
		return err
	}
	list := metav1.List{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: a.store.kind + "List"},
		ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatUint(snapshot.Version, 10)},
	}
	for _, obj := range snapshot.Objects {
		if matches, err := plan.Rest.Matches(obj); err != nil {
			return err
		} else if matches {
			list.Items = append(list.Items, runtime.RawExtension{Object: obj})
		}
	}
	send(w, list)
	return nil
}

func (a api) put(w http.ResponseWriter, r *http.Request) error {
	key, err := a.resource.Key(r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return err
	}
	obj := &unstructured.Unstructured{}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&obj.Object); err != nil {
		return apierrors.NewBadRequest("the body must be a JSON object of at most 1 MiB: " + err.Error())
	}
	obj.SetGroupVersionKind(a.store.New().GetObjectKind().GroupVersionKind())
	obj.SetNamespace(r.PathValue("namespace"))
	obj.SetName(r.PathValue("name"))
	if obj.GetName() == "" {
		return apierrors.NewBadRequest("metadata must be a JSON object")
	}
	if _, err := selector.FieldsOf(obj); err != nil {
		return apierrors.NewBadRequest(err.Error()) // it would end every watch that selects by field
	}
	a.store.write(key, obj)
	send(w, obj)
	return nil
}

func (a api) delete(w http.ResponseWriter, r *http.Request) error {
	key, err := a.resource.Key(r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return err
	}
	old := a.store.write(key, nil)
	if old == nil {
		return apierrors.NewNotFound(a.resource.GroupResource, r.PathValue("name"))
	}
	send(w, old)
	return nil
}

// handler answers an error with its Status.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if err := h(w, r); err != nil {
		failure := apierrors.NewInternalError(err)
		errors.As(err, &failure)
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		send(w, status)
	}
}

func send(w http.ResponseWriter, body any) {
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
