# Every key that a release has had. Add to this file, and change nothing in it.
sandbox:
  runtime: docker
  image: registry.test:5000/team/image:1.0
  profile: plain
  port: 7000
  container_prefix: box
  mounts:
    - {host_path: /srv/src, container_path: /workspace, writable_git: true}
    - {volume: cache, container_path: /cache, read_only: true}
  environment: {PLAIN: text, PLAIN_VARIABLE: $CA_FILE, BRACED_VARIABLE: "${CA_FILE}"}
  secrets:
    - {env: API_KEY, value: $KEY, hosts: [api.test], exclusive: true}
  resources: {memory: 1536m, cpus: 0.5, pids: 64, shm: 64MiB}
  seccomp: unconfined
  bash_command_timeout: 90s
  bash_output_max_chars: 1000
  read_file_output_max_chars: 2000
  ls_output_max_chars: 3000
  extra_paths: [/opt]
  exposed_ports: [8000]
  replicas: 3
  overflow_policy: burst
  acquire_timeout: 5
  burst_limit: 2
  idle_timeout: 1h30m
  health_check_skip_seconds: 1.5
  warm_pool: 1
  provisioner_api_key: a-provisioner-key-for-tests
  thread_data_mounts: false
  ownership: {type: redis, redis_url: "redis://redis.test/1", key_prefix: team, renewal_interval_seconds: 0.25, ttl_multiplier: 2.5}
  network:
    mode: allowlist
    allow_domains: [api.test, "*.allowed.test", "git.test:22"]
    deny_domains: denied.test
    requests:
      - {host: api.test, methods: [GET, WEBSOCKET], paths: ["/v1/**"]}
    presets: [openai]
    allow_private: [203.0.113.0/24]
    allow_addresses: ["203.0.113.5:5432"]
    host_ports: [11434]
    approval: prompt
    approval_timeout: 90
    temporary_grant_ttl: 10m
    uplink: lab
    dns_servers: [203.0.113.2, "203.0.113.3:5353"]
    upstream_proxy: http://me:password@proxy.test:3128
    upstream_proxy_except: ["*.corp.test"]
    upstream_ca: $CA_FILE
    proxy_image: sidecar:1
    limits: {connections: 10, connection_rate: 20, dns_rate: 30}
  # DeerFlow's keys, which have no effect.
  use: x
  allow_host_bash: x
  provisioner_url: x
  api_key: x
  base_url: x
  domain: x
  template: x
  project_id: x
  workspace_id: x
  home_dir: x
  sticky: x
  max_duration: x
  cpus: x
  cpu_cores: x
  memory_mb: x
  memory_mib: x
  reconciliation_grace_seconds: x
  reconciliation_interval_seconds: x
  reconciliation_max_items: x
  reconciliation_max_pages: x
  reconciliation_max_seconds: x
  reconciliation_orphan_ttl_seconds: x
launcher:
  listen: localhost:7601
  public_url: https://ui.test
  notify_url: https://hooks.test/topic
  log_retention: 36h
  log_max_size: 1g
  clients:
    - {name: ci, key: a-client-key-for-tests, mount_roots: [/srv/ci]}
  clients_listen: 127.0.0.1:8002
  advertise_url: http://launcher.test:8002
  deerflow_dir: /srv/deer-flow
# The rest of a DeerFlow file is skipped.
models: []
