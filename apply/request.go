package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/redact"
)

// request is one call of CreateOrUpdate or CreateIfAbsent.
type request[T Object] struct {
	server  Client[T]
	cache   *cachedClient[T] // nil unless the client is Cached
	desired T
	gvk     schema.GroupVersionKind
	opts    Options

	// Set by encode.
	body    map[string]any
	initial []fieldset.Path

	last  *snapshot[T] // the latest read from the server that found the object
	wrote bool         // a write was sent, whatever came of it

	deleted *snapshot[T] // the old object, if a recreation has failed after deleting it
}

// newRequest makes only the checks that are cheap enough for a memo hit.
func newRequest[T Object](c Client[T], desired T, opts Options) (*request[T], error) {
	if encode.IsNil(desired) {
		return nil, fmt.Errorf("apply %T: the object is nil", desired)
	}
	r := &request[T]{desired: desired, opts: opts}
	r.server, r.cache = unwrap(c)
	var err error
	switch r.gvk, err = encode.Kind(desired, opts.Scheme); {
	case err != nil:
	case desired.GetName() == "":
		err = errors.New("the object has no name")
	case opts.FieldManager == "":
		err = errors.New("no field manager: set Options.FieldManager")
	case slices.Contains(opts.Adopt, ""):
		err = errors.New("an entry of Options.Adopt is empty")
	default:
		return r, nil
	}
	return nil, r.fail(err)
}

func (r *request[T]) encode() error {
	u, err := encode.Object(r.desired, r.opts.Scheme)
	if err != nil {
		return err
	}
	r.body = u.Object
	for _, text := range r.opts.Initial {
		path, err := r.initialPath(text)
		if err != nil {
			return fmt.Errorf("path %q in Options.Initial: %w", text, err)
		}
		r.initial = append(r.initial, path)
	}
	return nil
}

// read returns the object on the server, or nil if there is none.
func (r *request[T]) read(ctx context.Context) (*snapshot[T], error) {
	obj, err := r.server.Get(ctx, r.desired.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, r.checkInitialKeys(nil)
	}
	if err != nil {
		return nil, err
	}
	live, err := r.snapshot(obj)
	if err != nil {
		return nil, err
	}
	r.last = live
	if err := r.admit(obj); err != nil {
		return nil, err
	}
	return live, r.checkInitialKeys(live.content)
}

// admit returns why the request may not act on an existing object.
func (r *request[T]) admit(obj T) error {
	want, got := r.desired.GetNamespace(), obj.GetNamespace()
	switch {
	case want != got && want != "" && got != "":
		return fmt.Errorf("the client is for namespace %q", got)
	case !hasLabels(obj, r.opts.IfHasLabels):
		return fmt.Errorf("%w: it lacks the labels %s", ErrNotOwned, labels.FormatLabels(r.opts.IfHasLabels))
	case obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) > 0:
		return fmt.Errorf("%w, and waits for the finalizers %q", ErrTerminating, obj.GetFinalizers())
	case obj.GetDeletionTimestamp() != nil:
		return ErrTerminating
	}
	return nil
}

func (r *request[T]) isSecret() bool { return r.gvk.GroupKind() == schema.GroupKind{Kind: "Secret"} }

// finish turns the outcome into what the caller gets.
func (r *request[T]) finish(ctx context.Context, result Result[T], err error) (Result[T], error) {
	if err != nil {
		return Result[T]{}, r.fail(err)
	}
	logResult(ctx, r.gvk.Kind, result, r.opts.DryRun)
	return result, nil
}

func (r *request[T]) fail(err error) error {
	switch {
	case !r.isSecret() || errors.Is(err, ErrNotOwned) || errors.Is(err, ErrTerminating):
	case r.last != nil:
		err = redact.Error(err, r.body, r.last.content)
	default:
		err = redact.Error(err, r.body)
	}
	kind := cmp.Or(r.gvk.Kind, "object")
	err = fmt.Errorf("apply %s: %w", describe(kind, r.desired.GetNamespace(), r.desired.GetName()), explainPath(err))
	if r.deleted != nil {
		return r.lostError(err)
	}
	return err
}

// describe names an object in an error, with anything unprintable escaped.
func describe(kind, namespace, name string) string {
	text := fmt.Sprintf("%q", strings.TrimSpace(kind+" "+klog.KRef(namespace, name).String()))
	return text[1 : len(text)-1]
}

func logResult[T Object](ctx context.Context, kind string, result Result[T], dryRun bool) {
	level := 2
	if dryRun || result.Action == Unchanged || result.Action == Skipped {
		level = 4
	}
	if logger := klog.FromContext(ctx).V(level); logger.Enabled() {
		logger.Info(string(result.Action), "kind", kind, "object", klog.KObj(result.Object), "changed", result.Changed, "dryRun", dryRun)
	}
}
