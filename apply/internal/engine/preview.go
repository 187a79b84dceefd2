package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/internal/fakes"
)

// updateAsAdmitted is a second try at an update that was refused as immutable.
//
// Admission can change a value when an object is created, as a RuntimeClass
// extends a Pod's nodeSelector. The live value then differs from the desired one
// although nothing needs to change. So wherever a new object would have the live
// value too, this applies the live value. If that is refused too, it
// returns refusal, with the paths that differ where the server names only "spec".
func updateAsAdmitted[T Object](ctx context.Context, r *Request[T], refusal *immutableError) (Result[T], error) {
	live, admitted := r.Last, r.Desired
	if !FromRealServer(live.Object) {
		return Result[T]{}, refusal
	}
	fresh, err := r.server.previewCreate(ctx, r.Desired.replacementFor(live.State), live.Content)
	if err != nil && !isRefusal(err) {
		return Result[T]{}, err
	}
	if body, differs := fieldset.KeepAdmitted(r.Desired.body, fresh, live.Content, live.Applied, live.others()); err == nil && differs {
		admitted.body = body
		if result, err := r.update(ctx, admitted, live); !errors.Is(err, ErrImmutable) {
			return result, err
		}
	}
	if !slices.Contains(refusal.paths, "spec") {
		return Result[T]{}, refusal
	}
	merged := fieldset.Merge(live.Content, admitted.bodyFor(live.State), live.Applied, live.others())
	return Result[T]{}, refusal.withDetail(fieldset.Diff(live.Content, merged, live.all(), nil))
}

// previewCreate returns the content that a first install of body would store. If
// there is a live object, the dry run needs another name, which is mapped back
// wherever the server copied it. The content is nil if the server is a fake.
func (s *server[T]) previewCreate(ctx context.Context, body, live map[string]any) (map[string]any, error) {
	fresh := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(withoutHeldPorts(body, live))}
	name, alias := fresh.GetName(), fresh.GetName()
	if live != nil {
		const maxPrefix = 46 // with the suffix, the 52 characters that a CronJob's name may have
		alias = strings.TrimRight(strings.ToValidUTF8(name[:min(len(name), maxPrefix)], ""), "-.") + "-" + rand.String(5)
	}
	fresh.SetName(alias)
	obj, err := s.post(ctx, fresh.Object, s.opts.FieldManager, true)
	if err != nil || !fakes.RunsControllers(obj) {
		return nil, err
	}
	content, err := encode.Live(obj)
	replaceInStrings(content, alias, name)
	return content, err
}

// replaceInStrings changes the maps and lists in value, and returns the result.
func replaceInStrings(value any, from, to string) any {
	switch value := value.(type) {
	case string:
		return strings.ReplaceAll(value, from, to)
	case map[string]any:
		for name, child := range value {
			value[name] = replaceInStrings(child, from, to)
		}
	case []any:
		for i, child := range value {
			value[i] = replaceInStrings(child, from, to)
		}
	}
	return value
}
