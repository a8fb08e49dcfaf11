apiVersion: v2
name: sallyport
description: Sandboxes whose only way out is a proxy that you control
type: application
# `make dist` puts the release's own in their place.
version: 0.0.0
appVersion: latest
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
