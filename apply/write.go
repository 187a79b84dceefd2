package apply

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// staleVersion makes an apply create-only: the server ignores a resourceVersion
// when the object is absent, and no existing object has this one.
const staleVersion = "1"

// guarded reports whether the write is right only for the state that was read.
// Other writes carry no resourceVersion, so status updates cannot starve them.
func (r *request[T]) guarded() bool {
	return len(r.opts.IfHasLabels) > 0 || len(r.initial) > 0
}

// create goes through an apply, since a later apply never removes a field that Create wrote.
func (r *request[T]) create(ctx context.Context, body map[string]any, onlyIfAbsent bool) (T, error) {
	version := ""
	if onlyIfAbsent {
		version = staleVersion
	}
	created, err := r.apply(ctx, withPreconditions(body, "", version))
	if r.isObjectNotFound(err) {
		// NewSimpleClientset cannot create through an apply.
		return r.post(ctx, body, r.opts.DryRun)
	}
	if err == nil {
		err = r.admitWritten(created)
	}
	return created, err
}

func (r *request[T]) update(ctx context.Context, live *snapshot[T]) (Result[T], error) {
	managers, err := r.claim(live)
	if err != nil {
		return Result[T]{}, err
	}
	var updated T
	if managers != nil && r.opts.DryRun {
		live = r.withManagers(live, managers)
		updated, err = r.simulate(ctx, live)
	} else {
		if managers != nil {
			if live, err = r.writeManagers(ctx, live, managers); err != nil {
				return Result[T]{}, err
			}
		}
		version := ""
		if r.guarded() {
			version = live.object.GetResourceVersion()
		}
		updated, err = r.apply(ctx, withPreconditions(r.bodyFor(live), live.object.GetUID(), version))
	}
	if r.isObjectNotFound(err) {
		return Result[T]{}, race{err}
	}
	if err != nil {
		return Result[T]{}, recognizeImmutable(err)
	}
	if err := r.admitWritten(updated); err != nil {
		return Result[T]{}, err
	}
	return r.compare(live, updated)
}

// compare decides the action of an update by content.
func (r *request[T]) compare(before *snapshot[T], updated T) (Result[T], error) {
	after, err := r.snapshot(updated)
	if err != nil {
		return Result[T]{}, err
	}
	ours := before.applied.Union(fieldset.Of(after.managers, r.isOurs))
	others := r.others(before.managers).Union(r.others(after.managers))
	return updateResult(updated, fieldset.Diff(before.content, after.content, ours, others)), nil
}

func updateResult[T Object](obj T, changed []string) Result[T] {
	if len(changed) == 0 {
		return Result[T]{Object: obj, Action: Unchanged}
	}
	return Result[T]{Object: obj, Action: Updated, Changed: changed}
}

// bodyFor returns what to apply to an existing object.
func (r *request[T]) bodyFor(live *snapshot[T]) map[string]any {
	if len(r.initial) == 0 {
		return r.body
	}
	body, all := runtime.DeepCopyJSON(r.body), live.applied.Union(r.others(live.managers))
	for _, path := range r.initial {
		path.Leave(body, live.content, live.applied, all)
	}
	return body
}

// admitWritten catches a deletion that began between the read and the write.
func (r *request[T]) admitWritten(obj T) error {
	if obj.GetDeletionTimestamp() != nil {
		return ErrTerminating
	}
	return nil
}

func (r *request[T]) apply(ctx context.Context, body map[string]any) (T, error) {
	return r.patch(ctx, types.ApplyPatchType, body, new(!r.opts.FailOnConflict))
}

func (r *request[T]) patch(ctx context.Context, pt types.PatchType, body any, force *bool) (none T, _ error) {
	data, err := encode.Patch(body)
	if err != nil {
		return none, err
	}
	r.wrote = true
	return r.server.Patch(ctx, r.desired.GetName(), pt, data, metav1.PatchOptions{
		FieldManager:    r.opts.FieldManager,
		Force:           force,
		DryRun:          dryRunOption(r.opts.DryRun),
		FieldValidation: metav1.FieldValidationStrict,
	})
}

func (r *request[T]) post(ctx context.Context, body map[string]any, dryRun bool) (T, error) {
	obj, err := fromContent(r.desired, runtime.DeepCopyJSON(body))
	if err != nil {
		return obj, err
	}
	return r.server.Create(ctx, obj, metav1.CreateOptions{
		FieldManager:    r.opts.FieldManager,
		DryRun:          dryRunOption(dryRun),
		FieldValidation: metav1.FieldValidationStrict,
	})
}

// withPreconditions returns body with the UID and version that are not empty.
func withPreconditions(body map[string]any, uid types.UID, version string) map[string]any {
	metadata := map[string]any{}
	if own, ok := body["metadata"].(map[string]any); ok {
		maps.Copy(metadata, own)
	}
	if uid != "" {
		metadata["uid"] = string(uid)
	}
	if version != "" {
		metadata["resourceVersion"] = version
	}
	body = maps.Clone(body)
	body["metadata"] = metadata
	return body
}
