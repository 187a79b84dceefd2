package bundle

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
)

var errMarkedKeep = errors.New("it has just been marked to be kept")

// guard is the client that package apply gets for one member. It answers the
// first read with what the run already knows, and holds every later one to the
// set's rules. A write on outdated knowledge conflicts, and so leads to a read.
type guard struct {
	apply.Client[*unstructured.Unstructured]
	name  string // the member's; requests for other objects, such as a probe, pass through
	admit func(live *unstructured.Unstructured) error

	last     *unstructured.Unstructured // nil if the object is absent
	unread   bool                       // apply has yet to see last
	adopting bool
	kept     bool // a recreation was refused, since the object has been marked meanwhile
}

func (g *guard) read(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	live, err := g.Client.Get(ctx, name, metav1.GetOptions{})
	return live, ignoreNotFound(err)
}

func (g *guard) Get(ctx context.Context, name string, opts metav1.GetOptions) (_ *unstructured.Unstructured, err error) {
	if name != g.name {
		return g.Client.Get(ctx, name, opts)
	}
	if !g.unread {
		if g.last, err = g.read(ctx, name); err == nil {
			err = g.admit(g.last)
		}
	}
	g.unread = false
	if err == nil && g.last == nil {
		err = apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return g.last, err
}

// Patch ties an adoption to the version that was admitted. For every other
// write, IfHasLabels makes package apply do that itself.
func (g *guard) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*unstructured.Unstructured, error) {
	if name != g.name {
		return g.Client.Patch(ctx, name, pt, data, opts, subresources...)
	}
	if g.adopting && pt == types.ApplyPatchType {
		var body unstructured.Unstructured
		err := body.UnmarshalJSON(data)
		if err != nil {
			return nil, err
		}
		body.SetResourceVersion("1") // No existing object has it.
		if g.last != nil {
			body.SetResourceVersion(g.last.GetResourceVersion())
		}
		if data, err = encode.Patch(body.Object); err != nil {
			return nil, err
		}
	}
	written, err := g.Client.Patch(ctx, name, pt, data, opts, subresources...)
	if err == nil {
		g.last = written
	}
	return written, err
}

// Delete is the first half of a recreation.
func (g *guard) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	if name != g.name || g.last == nil || opts.Preconditions == nil || opts.Preconditions.UID == nil || *opts.Preconditions.UID != g.last.GetUID() {
		return g.Client.Delete(ctx, name, opts)
	}
	if isMarkedKeep(g.last) {
		g.kept = true
		return apierrors.NewForbidden(schema.GroupResource{}, name, errMarkedKeep)
	}
	opts.Preconditions = preconditions(g.last)
	return g.Client.Delete(ctx, name, opts)
}

func preconditions(live *unstructured.Unstructured) *metav1.Preconditions {
	return &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
}
