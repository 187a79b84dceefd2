// Package selector applies the API server's selection rules on the client.
//
// A [Selector] pairs a label selector with a field selector. Build one with [ForNode],
// [ForName], [ForNamespace] and [Selector.And], or read one with [Parse]. Then:
//
//   - [Selector.ApplyTo] writes it into list options for a server to evaluate.
//   - [Selector.Matches] gives the server's answer for an object that you hold.
//   - [Selector.Filter] turns a wide watch into the one that the server would have sent.
//
// # Sending a selector
//
// Use ApplyTo, not the String methods of Labels and Fields. Those print labels.Nothing() and
// fields.Nothing() as "", which a server reads as everything, and they print an unvalidated
// label value such as "web,tier" as two terms.
//
// # Fields
//
// Every kind can be selected by metadata.name, most by metadata.namespace, and a few by fields
// of their own, such as a Pod's spec.nodeName. [FieldsOf] lists them for an object, typed or
// unstructured. Any other field is a BadRequest, as on the server. A custom resource declares
// its own fields, which you pass in a [CustomResource].
//
// Package selectortest makes fake clientsets follow the same rules.
package selector
