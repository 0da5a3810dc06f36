package web

import (
	"errors"
	"net/http"
)

// ErrRefused matches an answer that asks for credentials, or for others.
var ErrRefused = errors.New("refused")

// Is lets ErrRefused be told through a redacted error, which hides this type.
func (e *StatusError) Is(target error) bool {
	return target == ErrRefused && (e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden)
}
