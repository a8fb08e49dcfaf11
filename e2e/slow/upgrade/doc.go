// Package upgrade has today's launcher take over sandboxes that a release's own programs made.
// So that it needs no git history, testdata has that release's source, without its tests:
//
//	git archive d003581 cmd internal go.mod go.sum ':!*_test.go' ':!*/testdata/*' | gzip -9n
package upgrade
