// Package packed is a cache that keeps objects encoded, and decodes a copy for each read.
//
// It is client-go's shared informer, filled with small stand-ins for the objects (see [entry]). A [Packer]
// wraps every way out of that informer, so that handlers, index functions and readers see only real objects.
//
// An object gets in by one of two paths. A [Source] reads a built-in kind from the server's protobuf
// and never decodes it. Any other source delivers decoded objects, which a codec encodes again. Either way
// the result is a protobuf message that starts with an ObjectMeta, and package delta stores it as its
// difference from a similar one.
package packed

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
	"github.com/oarlock-go/oarlock/informer/internal/packed/delta"
	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A Packer turns the objects of one Go type into entries, and back. It is safe for concurrent use.
type Packer struct {
	objectType  reflect.Type
	codec       codec
	secrets     bool
	managers    []string    // whose managedFields entries stay
	Transformed atomic.Bool // a [Source] must deliver decoded objects, for a transform to see before they are packed

	encoder  delta.Encoder
	seed     maphash.Seed
	lastKind atomic.Pointer[extra] // shared by the entries that have only that
	buffers  sync.Pool             // of *[]byte, so that an idle cache keeps none
	indexed  sync.Pool             // of *recentlyIndexed, likewise
}

// New returns a Packer for objects of the example's type, which must be a pointer. secrets says that they are
// Secrets or their metadata, in case neither their type nor their kind does.
func New(example runtime.Object, secrets bool, keepManagers ...string) *Packer {
	_, typedSecrets := example.(*corev1.Secret)
	p := &Packer{objectType: reflect.TypeOf(example), codec: codecFor(example), secrets: secrets || typedSecrets,
		managers: slices.Clone(keepManagers), seed: maphash.MakeSeed()}
	p.buffers.New = func() any { return new([]byte) }
	p.indexed.New = func() any { return new(recentlyIndexed) }
	return p
}

// Pack returns the entry for an object of the Packer's type, and anything else as it is. It neither changes
// nor keeps the object, which a fake client may share with its tracker.
func (p *Packer) Pack(in any) any {
	obj, ok := in.(object.Object)
	if !ok || reflect.TypeOf(in) != p.objectType || object.IsNil(in) {
		return in
	}
	buffer := p.buffers.Get().(*[]byte)
	defer p.buffers.Put(buffer)

	kind := obj.GetObjectKind().GroupVersionKind()
	message, err := p.codec.encode((*buffer)[:0], obj, p.managers)
	var more *extra
	if err != nil {
		// A larger cache is better than one that lacks an object, or returns it changed.
		whole := obj.DeepCopyObject().(object.Object)
		managedfields.Keep(whole, p.managers)
		message, more = appendHeader(nil, obj), &extra{whole: whole}
	} else if _, lacksKind := p.codec.(protobufCodec); lacksKind && !kind.Empty() {
		if more = p.lastKind.Load(); more == nil || more.kind != kind {
			more = &extra{kind: kind}
			p.lastKind.Store(more)
		}
	}
	*buffer = message

	metadata, _ := wire.ReadMetadata(message) // it has just been encoded
	e := p.newEntry(message, metadata, kind.GroupKind() != schema.GroupKind{Kind: "Secret"})
	e.extra = more
	return e
}

// newEntry copies a message that is known to be valid. Unless it may share, the entry neither has a base nor
// becomes one.
func (p *Packer) newEntry(message []byte, m wire.Metadata, mayShare bool) *entry {
	var uid []byte
	if len(m.UID) > 0 {
		uid = binary.LittleEndian.AppendUint64(make([]byte, 0, 8), maphash.Bytes(p.seed, m.UID))
	}
	e := &entry{
		id:           string(m.Namespace) + string(m.Name) + string(m.ResourceVersion) + string(uid),
		namespaceEnd: uint32(len(m.Namespace)),
		nameEnd:      uint32(len(m.Namespace) + len(m.Name)),
		versionEnd:   uint32(len(m.Namespace) + len(m.Name) + len(m.ResourceVersion)),
		labelsHash:   maphash.Bytes(p.seed, m.Labels),
	}
	switch {
	case !mayShare || p.secrets:
		e.message = delta.Verbatim(message)
	case len(m.OwnerUID) > 0:
		e.message = p.encoder.Encode(message, maphash.Bytes(p.seed, m.OwnerUID))
	default:
		e.message = p.encoder.Encode(message, 0)
	}
	return e
}

// unpack returns a new copy of the object that an entry stands for, also inside a tombstone. It returns
// anything else as it is.
func (p *Packer) unpack(in any) any {
	switch in := in.(type) {
	case *entry:
		return p.decode(in)
	case cache.DeletedFinalStateUnknown:
		in.Obj = p.unpack(in.Obj)
		return in
	}
	return in
}

func (p *Packer) decode(e *entry) runtime.Object {
	if e.extra != nil && e.extra.whole != nil {
		return e.extra.whole.DeepCopyObject()
	}
	buffer := p.buffers.Get().(*[]byte)
	defer p.buffers.Put(buffer)
	var message []byte
	message, *buffer = e.message.Expand(*buffer)

	obj := p.newObject()
	if err := p.codec.decode(message, obj); err != nil {
		// No input can cause this, since a message is checked before it is stored.
		panic(fmt.Sprintf("oarlock: the packed cache cannot decode its own %T %s: %v", obj, cache.MetaObjectToName(e.GetObjectMeta()), err))
	}
	if e.extra != nil {
		obj.GetObjectKind().SetGroupVersionKind(e.extra.kind)
	}
	return obj
}

func (p *Packer) newObject() runtime.Object {
	return reflect.New(p.objectType.Elem()).Interface().(runtime.Object)
}

// An entry stands for one version of an object in client-go's informer. It never changes.
type entry struct {
	// id is the namespace, name, resourceVersion and a hash of the UID, in one allocation.
	id                                string
	namespaceEnd, nameEnd, versionEnd uint32

	labelsHash uint64
	message    *delta.Record
	extra      *extra // usually nil
}

// extra is what a message cannot hold.
type extra struct {
	kind  schema.GroupVersionKind // a TypeMeta, which protobuf leaves out
	whole runtime.Object          // an object that would not survive encoding; its message has only metadata
}

func (e *entry) namespace() string { return e.id[:e.namespaceEnd] }

// GetObjectMeta implements metav1.ObjectMetaAccessor, through which client-go reads keys and versions.
func (e *entry) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{
		Namespace:       e.namespace(),
		Name:            e.id[e.namespaceEnd:e.nameEnd],
		ResourceVersion: e.id[e.nameEnd:e.versionEnd],
		UID:             e.GetUID(),
	}
}

// GetUID does not return the object's UID, but one that is equal for two entries only if theirs are.
func (e *entry) GetUID() types.UID { return types.UID(e.id[e.versionEnd:]) }

func (e *entry) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (e *entry) DeepCopyObject() runtime.Object { return e }
