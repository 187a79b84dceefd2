package engine

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// updateAsAdmitted is a second try at an update that was refused as immutable.
//
// Admission can change a value when an object is created, as a RuntimeClass
// extends a Pod's nodeSelector. The live value then differs from the desired one
// although nothing needs to change. So wherever a new object would have the live
// value too, this applies the live value. It returns refusal if there is no such field.
func updateAsAdmitted[T Object](ctx context.Context, r *Request[T], refusal error) (Result[T], error) {
	live := r.Last
	if !FromRealServer(live.Object) {
		return Result[T]{}, refusal
	}
	fresh, err := r.server.previewCreate(ctx, r.Desired, live.State)
	if isRefusal(err) {
		return Result[T]{}, refusal
	}
	if err != nil {
		return Result[T]{}, err
	}
	admitted, differs := fieldset.KeepAdmitted(r.Desired.body, fresh, live.Content, live.Applied, live.others())
	if !differs {
		return Result[T]{}, refusal
	}
	second := r.Desired
	second.body = admitted
	result, err := r.update(ctx, second, live)
	if errors.Is(err, ErrImmutable) {
		return Result[T]{}, refusal
	}
	return result, err
}

// previewCreate returns the content that a first install would store. The dry
// run needs a name that is free, which is mapped back wherever the server copied it.
func (s *server[T]) previewCreate(ctx context.Context, desired Desired, live State) (map[string]any, error) {
	body := &unstructured.Unstructured{Object: desired.replacementFor(live)}
	if desired.is("Service") {
		body.Object = withoutHeldPorts(body.Object, live.Content)
	}
	name := body.GetName()
	const maxPrefix = 46 // with the suffix, the 52 characters that a CronJob's name may have
	alias := strings.TrimRight(strings.ToValidUTF8(name[:min(len(name), maxPrefix)], ""), "-.") + "-" + rand.String(5)
	body.SetName(alias)
	obj, err := s.post(ctx, body.Object, true)
	if err != nil {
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
