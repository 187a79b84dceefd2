// Package selectortest makes fake clientsets honour selectors.
//
// A plain fake ignores field selectors, and its Watch ignores labels too, so a test passes
// whatever the code selects. One line changes that:
//
//	client := fake.NewClientset(objects...)
//	selectortest.Enforce(client)
//
// [Enforce] serves typed, dynamic and metadata fakes. For custom resources that declare
// selectableFields, use [EnforceCustom].
package selectortest
