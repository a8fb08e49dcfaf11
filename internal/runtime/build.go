package runtime

import (
	"context"
	"errors"
)

// Builder is a Runtime that does not lack SetupImages. It keeps the images that it makes for
// one home alone, and removes those that have fallen out of use.
type Builder interface {
	// FindBuilt looks for the image that was made from base, which it pulls if need be, in the
	// way that recipe stands for. Finding it counts as a use.
	FindBuilt(ctx context.Context, base, recipe string, progress func(Progress)) (Built, error)
	// Commit makes the files of a stopped sandbox the image b, in place of any earlier one, with
	// the settings of b's base. The sandbox was made from b.Base, with Plan.ForImage.
	Commit(ctx context.Context, instance string, b Built) error
}

// Built is an image that a Builder has made, or would make.
type Built struct {
	Name string // for Plan.Image
	ID   string // of its content; empty if there is none yet
	Base string // the content of the image that it is made from, for Plan.Image
}

// ErrBuiltGone is wrapped by the error of a Create or a Start whose Built image has been removed.
var ErrBuiltGone = errors.New("the image that sandbox.setup made has been removed from the engine")
