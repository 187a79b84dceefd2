package write

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// operations returns the JSON patch from the live content to target.
//
// A custom Go type hides a map that holds only fields which it does not know, and a patch that adds
// the map would replace those. So the server is asked about such maps, unless the patch is only a trial.
func (w *Writer) operations(ctx context.Context, p *plan.Plan, target map[string]any, trial bool) ([]encode.Operation, error) {
	if _, exact := p.Live.Object.(runtime.Unstructured); exact || object.IsBuiltInGroup(w.Server.GVK.Group) || !fakes.FromRealServer(p.Live.Object) {
		return encode.JSONPatch(p.Live.Content, target, p.Guide, p.Live.Others(), nil), nil
	}
	stored := map[string]bool{}
	for { // each round goes one level deeper
		var doubtful []string
		ops := encode.JSONPatch(p.Live.Content, target, p.Guide, p.Live.Others(), func(path string) bool {
			if _, asked := stored[path]; !asked && !strings.HasPrefix(path, "/metadata/") {
				stored[path], doubtful = false, append(doubtful, path)
			}
			return stored[path]
		})
		if trial || len(doubtful) == 0 {
			return ops, nil
		}
		if err := w.findStored(ctx, doubtful, stored); err != nil {
			return nil, err
		}
	}
}

// findStored sets stored for each of the paths at which the server has a value. Its dry run
// fails as Invalid if one of them has, and otherwise as a Conflict, for its resourceVersion.
func (w *Writer) findStored(ctx context.Context, paths []string, stored map[string]bool) error {
	ops := []encode.Operation{{Op: "add", Path: "/metadata/resourceVersion", Value: "1"}}
	for _, path := range paths {
		ops = append(ops, encode.Operation{Op: "test", Path: path})
	}
	_, err := w.Server.Patch(ctx, types.JSONPatchType, ops, metav1.PatchOptions{FieldManager: w.Manager.Replacer(), DryRun: server.DryRun(true)})
	switch half := len(paths) / 2; {
	case apierrors.IsConflict(err):
		return nil
	case !apierrors.IsInvalid(err):
		return err
	case half == 0:
		stored[paths[0]] = true
		return nil
	default:
		if err := w.findStored(ctx, paths[:half], stored); err != nil {
			return err
		}
		return w.findStored(ctx, paths[half:], stored)
	}
}
