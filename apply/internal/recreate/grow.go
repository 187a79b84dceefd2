package recreate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/internal/claims"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// CompareClaims compares the claim templates of old with those of the StatefulSet body.
func CompareClaims(old *plan.Live, body map[string]any) (claims.Change, error) {
	return claims.Compare(asStatefulSet(old.Object).Spec.VolumeClaimTemplates, decodeStatefulSet(body).Spec.VolumeClaimTemplates)
}

// Admitted returns body with what defaults and admission would add to it, if it took the place of old.
func (r *Recreator) Admitted(ctx context.Context, old *plan.Live, body map[string]any) (map[string]any, error) {
	if !fakes.FromRealServer(old.Object) {
		return body, nil
	}
	return r.Server.PreviewCreate(ctx, body, old.Content, r.Manager.Name)
}

// Grow gives the claims of the StatefulSet old those sizes, and replaces it by a copy that differs in nothing else, so
// that no pod restarts. An ordinary update then brings the rest of the desired object.
func (r *Recreator) Grow(ctx context.Context, old *plan.Live, sizes map[string]resource.Quantity) (none write.Outcome, _ error) {
	r.old, r.set.Sizes = old, sizes
	r.prepareCopy()
	own, err := r.rehearseGrowth(ctx)
	if err != nil {
		return none, fmt.Errorf("no claim has grown: %w", err)
	}
	if r.Server.DryRun {
		return write.Outcome{Object: old.Object}, nil
	}
	if err := r.resize(ctx, own, false); err != nil {
		return none, fmt.Errorf("some claims may have grown, and the next call goes on: %w", err)
	}
	if err := r.backUpAndDelete(ctx); err != nil {
		return none, err
	}
	if _, err := r.createOrPutBack(ctx); err != nil {
		return none, err
	}
	return r.updateCopy(ctx)
}

// prepareCopy sets r.body to the old set with the new sizes.
func (r *Recreator) prepareCopy() {
	set := r.whole()
	set.SetManagedFields(nil)
	set.SetFinalizers(nil) // as in replacement
	templates, _, _ := unstructured.NestedFieldNoCopy(set.Object, "spec", "volumeClaimTemplates")
	items, _ := templates.([]any)
	for _, item := range items {
		template, _ := item.(map[string]any)
		name, _, _ := unstructured.NestedString(template, "metadata", "name")
		if size, grows := r.set.Sizes[name]; grows && template != nil {
			_ = unstructured.SetNestedField(template, size.String(), "spec", "resources", "requests", "storage") // the server has validated the template
		}
	}
	r.body, r.keeps, r.isCopy = set.Object, true, true
}

func (r *Recreator) grows() bool { return len(r.set.Sizes) > 0 }

// rehearseGrowth asks the server about every later step, and returns the set's claims.
func (r *Recreator) rehearseGrowth(ctx context.Context) ([]claims.Claim, error) {
	all, err := r.listClaims(ctx)
	if err != nil {
		return nil, err
	}
	own := claims.Of(decodeStatefulSet(r.body), all)
	if err := cmp.Or(r.resize(ctx, own, true), r.noteCurrentTemplate(ctx)); err != nil {
		return nil, err
	}
	if changes, err := r.changesPods(ctx); err != nil || changes {
		return nil, cmp.Or(err, errors.New("admission gives a new set another pod template, so its pods would restart; first make that change in a call of its own"))
	}
	return own, r.rehearse(ctx)
}

// updateCopy makes the new set what is desired. If that takes more than an update, the call starts again.
func (r *Recreator) updateCopy(ctx context.Context) (write.Outcome, error) {
	outcome, err := server.RetryRaces(ctx, func() (none write.Outcome, _ error) {
		obj, err := r.Server.Get(ctx)
		if err != nil {
			return none, err
		}
		live, err := r.Observe(obj)
		if err = cmp.Or(err, r.Admit(obj)); err != nil {
			return none, err
		}
		return r.Update(ctx, r.Desired, live)
	})
	if errors.Is(err, refusal.ErrImmutable) {
		err = refusal.Race(err)
	}
	return outcome, err
}

// finishGrowth grows any claim that the controller made from the old set's templates at the last moment, and removes the annotation.
func (r *Recreator) finishGrowth(ctx context.Context, obj object.Object) (object.Object, error) {
	finished, err := server.RetryRaces(ctx, func() (object.Object, error) {
		// Once the controller has seen the new set, it is done with the old one.
		now, err := r.await(ctx, observed(1))
		if err != nil || now.GetUID() != obj.GetUID() || stageOf(now) != growing {
			return now, err
		}
		all, err := r.listClaims(ctx)
		if err = cmp.Or(err, r.resize(ctx, claims.Of(asStatefulSet(now), all), false)); err != nil {
			return nil, err
		}
		return r.annotate(ctx, now, "", nil)
	})
	if err != nil {
		return nil, refusal.Final(fmt.Errorf("the set has its new sizes, but its claims are left for the next call to finish: %w", err))
	}
	return finished, nil
}
