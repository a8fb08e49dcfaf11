package commands

// HTTPStatus is e.Code.HTTPStatus.
func (e *Error) HTTPStatus() int { return e.Code.HTTPStatus() }
