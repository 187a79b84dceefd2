package engine

import (
	"context"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
)

// staleVersion makes an apply create-only: the server ignores a resourceVersion
// when the object is absent, and no existing object has this one.
const staleVersion = "1"

// server sends the API requests of one Request.
type server[T Object] struct {
	client Client[T]
	like   T // the desired object, for its name and type
	kind   string
	opts   *Options
	wrote  bool
}

func (s *server[T]) get(ctx context.Context) (T, error) {
	return s.client.Get(ctx, s.like.GetName(), metav1.GetOptions{})
}

// create goes through an apply, since a later apply never removes a field that Create wrote.
func (s *server[T]) create(ctx context.Context, body map[string]any, onlyIfAbsent bool) (T, error) {
	version := ""
	if onlyIfAbsent {
		version = staleVersion
	}
	created, err := s.apply(ctx, withPreconditions(body, "", version))
	if s.isObjectNotFound(err) {
		// NewSimpleClientset cannot create through an apply.
		return s.post(ctx, body, s.opts.FieldManager, s.opts.DryRun)
	}
	return created, err
}

func (s *server[T]) apply(ctx context.Context, body map[string]any) (T, error) {
	obj, err := s.patch(ctx, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: s.opts.FieldManager, Force: new(!s.opts.FailOnConflict)})
	if err == nil && obj.GetDeletionTimestamp() != nil {
		err = ErrTerminating // the deletion began between the read and the write
	}
	return obj, err
}

func (s *server[T]) jsonPatch(ctx context.Context, ops []encode.Operation, manager string, dryRun bool) (T, error) {
	return s.patch(ctx, types.JSONPatchType, ops, metav1.PatchOptions{FieldManager: manager, DryRun: dryRunOption(dryRun)})
}

// writeEntries replaces managedFields. It replaces the whole list, so it must not overwrite a later one.
func (s *server[T]) writeEntries(ctx context.Context, live T, entries []metav1.ManagedFieldsEntry) (T, error) {
	patch := map[string]any{"metadata": map[string]any{"managedFields": entries}}
	return s.patch(ctx, types.MergePatchType, withPreconditions(patch, "", live.GetResourceVersion()), metav1.PatchOptions{FieldManager: s.opts.FieldManager})
}

func (s *server[T]) patch(ctx context.Context, pt types.PatchType, body any, opts metav1.PatchOptions) (none T, _ error) {
	data, err := encode.Patch(body)
	if err != nil {
		return none, err
	}
	s.wrote = true
	opts.FieldValidation = metav1.FieldValidationStrict
	if s.opts.DryRun {
		opts.DryRun = dryRunOption(true)
	}
	return s.client.Patch(ctx, s.like.GetName(), pt, data, opts)
}

func (s *server[T]) post(ctx context.Context, body map[string]any, manager string, dryRun bool) (T, error) {
	obj, err := encode.Into(s.like, runtime.DeepCopyJSON(body))
	if err != nil {
		return obj, err
	}
	return s.client.Create(ctx, obj, metav1.CreateOptions{
		FieldManager:    manager,
		DryRun:          dryRunOption(dryRun),
		FieldValidation: metav1.FieldValidationStrict,
	})
}

// validateAlone asks whether the server would create body once live is gone. It finds
// the name taken only after validation and admission, so AlreadyExists means valid.
func (s *server[T]) validateAlone(ctx context.Context, body, live map[string]any) error {
	if _, err := s.post(ctx, withoutHeldPorts(body, live), s.opts.FieldManager, true); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func exceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(statusOf(err).Message, "exceeded quota")
}

// isObjectNotFound tells a missing object from a missing namespace or resource.
func (s *server[T]) isObjectNotFound(err error) bool {
	details := statusOf(err).Details
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && details != nil &&
		details.Name == s.like.GetName() && (details.Kind != "namespaces" || s.kind == "Namespace")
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
