package files

// Status is HTTPStatus.
func (c Code) Status() int { return c.HTTPStatus() }
