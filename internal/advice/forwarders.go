package advice

import "sallyport/api"

// Advice is api.Advice.
type Advice = api.Advice
