package text

// CountJSONValues counts the commas outside the strings of a JSON text. That bounds its
// fields and elements, each of which takes far more memory decoded than as text.
func CountJSONValues(data []byte) (n int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] == '\\':
			i++
		case data[i] == '"':
			quoted = !quoted
		case data[i] == ',' && !quoted:
			n++
		}
	}
	return n
}
