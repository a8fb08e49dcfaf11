package commandapi

import (
	"testing"
	"testing/synctest"
)

func TestScopeGivesOneTurnAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all API
		_, leave, err := all.lockScope(t.Context(), "a", "")
		if err != nil {
			t.Fatal(err)
		}
		entered := make(chan error, 1)
		go func() {
			_, _, err := all.lockScope(t.Context(), "a", "")
			entered <- err
		}()
		if synctest.Wait(); len(entered) > 0 {
			t.Error("the second command did not wait for the first")
		}
		leave()
		if err := <-entered; err != nil {
			t.Error(err)
		}
	})
}
