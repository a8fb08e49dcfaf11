//go:build !linux

package lab

import "errors"

func bindReadOnly(_, _ string) error { return errors.ErrUnsupported }
