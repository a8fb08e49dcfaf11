# The launcher's configuration for compose.yaml.
sandbox:
  image: sallyport-sandbox:latest # from `make image`; or AIO's, pulled beforehand
  provisioner_api_key: $PROVISIONER_API_KEY
  network:
    mode: allowlist
    allow_domains: [pypi.org, files.pythonhosted.org]
launcher:
  listen: 0.0.0.0:7600
  clients_listen: 0.0.0.0:8002
  advertise_url: http://sallyport:8002
  deerflow_dir: $DEER_FLOW_HOME
