package server

import (
	"errors"
	"fmt"

	"sallyport/internal/guest/sudo"
)

// setUpSudo makes sudo work, if d asks for it. Nothing else ever listens for it.
func (s *server) setUpSudo(d *defaults) (err error) {
	if !d.Setup.Sudo {
		return nil
	} else if s.OnHost {
		return errors.New("this sandbox has no root, so it cannot have sudo")
	}
	if d.sudoDir, err = sudo.Install(s.System); err == nil && s.sudo == nil {
		s.sudo, err = sudo.Listen(sudo.Socket, s.AttrFor)
	}
	if err != nil {
		return fmt.Errorf("cannot provide sudo: %w; set sandbox.sudo to false", err)
	}
	return nil
}
