package engine

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// StrategicMergePatch sends patch as it is, and reports what it changed.
func StrategicMergePatch[T Object](ctx context.Context, c Client[T], name string, patch []byte, fieldManager string, dryRun bool) (none Result[T], _ error) {
	live, err := c.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return none, err
	}
	patched, err := c.Patch(ctx, name, types.StrategicMergePatchType, patch,
		metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRunOption(dryRun), FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return none, recognizeImmutable(err)
	}
	// A patch removes others' fields too, so every difference counts.
	before, err1 := encode.Live(live)
	after, err2 := encode.Live(patched)
	if err := errors.Join(err1, err2); err != nil {
		return none, err
	}
	return updateResult(patched, fieldset.Diff(before, after, nil, nil)), nil
}
