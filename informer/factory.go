package informer

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/internal/object"
)

// A Factory is a generated SharedInformerFactory, such as client-go's. F is its NewInformerFunc.
type Factory[F any] interface {
	InformerFor(runtime.Object, F) cache.SharedIndexInformer
}

// AddToFactory makes inf the factory's informer for its Go type, so that the factory's listers read from it, its
// handlers are added to it, and the factory's Start runs it. Call it before anything asks the factory for
// an informer or a lister of that type, and before inf runs. Either mistake is an error. If the factory has
// been started already, start it again.
//
// Only the [WatchOptions] of inf say what it watches: the factory's namespace, list options and resync period apply
// to the informers that the factory makes. The factory's transform runs after [WatchOptions.Transform].
func AddToFactory[T Object, C any, F ~func(C, time.Duration) cache.SharedIndexInformer](factory Factory[F], inf *Informer[T]) error {
	if object.IsNil(factory) || inf == nil || inf.listWatch == nil {
		return errors.New("add an informer to a factory: it takes a factory, and an informer from one of the constructors")
	}
	watched := inf.listWatch.Source
	if inf.listWatch.Status().Started {
		return fmt.Errorf("add %s to a factory: the informer has already been started", watched.Name)
	}
	if factory.InformerFor(watched.Example, func(C, time.Duration) cache.SharedIndexInformer { return inf }) != cache.SharedIndexInformer(inf) {
		return fmt.Errorf("add %s to a factory: it already has an informer for %T: add this one before you ask for that type", watched.Name, watched.Example)
	}
	return nil
}
