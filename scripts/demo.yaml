# The policy of the request that `make run` shows, in place of the user's own.
# Nothing is allowed and nobody is asked, so no host is contacted.
sandbox:
  network:
    mode: allowlist
    approval: deny
