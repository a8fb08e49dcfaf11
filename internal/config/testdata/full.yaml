# Every key, none at its default.
sandbox:
  image: registry.test:5000/team/image:1.0
  profile: AIO
  port: 7000
  replicas: 3
  overflow_policy: burst
  acquire_timeout: 5
  burst_limit: 2
  idle_timeout: 0
  health_check_skip_seconds: 1.5
  warm_pool: 1
  thread_data_mounts: false
  provisioner_api_key: hunter2-for-the-gateway
  ownership: {type: redis, redis_url: "redis://:hunter2@redis.test/1", key_prefix: "a:b", renewal_interval_seconds: 0.25, ttl_multiplier: 2.5}
  container_prefix: box
  mounts:
    - {host_path: ~/src, container_path: /workspace/, writable_git: true, hide: [.env, ./keys/]}
    - {host_path: ../data, container_path: /data, read_only: true}
    - {volume: cache, container_path: /cache}
  environment:
    TOKEN: $SECRET
    BRACED: ${SECRET}
    PRICE: $$5
    PATH: /bin:$PATH
    VERSION: 1.10
    EMPTY:
  resources: {memory: 1536m, cpus: 0.5, pids: 64, shm: 64m}
  seccomp: profile.json
  isolation: gvisor
  docker: true
  setup: [apt-get update, $HOME/install, apt-get update]
  sudo: true
  restart: Always
  hide: ["**/*.pem"]
  kubernetes:
    pod_template: {metadata: {labels: {team: red}}, spec: {tolerations: [{key: spot, tolerationSeconds: 3000000}]}}
    workspace: {size: 10g, storage_class: fast}
    host_users: false
    images: [{name: "app:1", entrypoint: [sh, -c], command: [echo, "", echo], user: "app:app", working_dir: /app}]
  network:
    mode: open
    allow_domains:
      - allowed.test
      - "*.allowed.test:22"
    deny_domains: [denied.test]
    quiet_domains: ["*.quiet.test"]
    allow_private: [10.1.0.0/16]
    allow_addresses: ["10.1.0.5:5432"]
    host_ports: [11434]
    approval: deny
    approval_timeout: 90
    temporary_grant_ttl: 600
    uplink: lab
    dns_servers: [10.1.0.2, "[fd00::2]:5353"]
    upstream_proxy: http://me:hunter2@proxy.test:3128
    upstream_proxy_except: ["*.corp.test"]
    proxy_image: sidecar:1
    limits: {connections: 10, connection_rate: 20, dns_rate: 30}
    upload_limit: 100m
    hosted_tools: Ask
    upload_limits: [{host: "*.corp.test", limit: 64k}, {host: "model.test:443", limit: None}]
launcher:
  listen: localhost:0
  public_url: https://UI.test/
  host_names: [Launcher, launcher.svc.test]
  token_file: admin/token
  metrics_listen: 127.0.0.1:9600
  notify_url: https://hooks.test/hunter2
  log_retention: 36h
  log_max_size: 1g
  keep_ready: false
  clients:
    - {name: CI, key: hunter2-for-the-builds, mount_roots: [/srv/ci], templates: [build]}
    - {name: later, key: $UNSET}
  templates:
    build: {image: "builder:1", ttl: 2h, network: {allow_domains: [build.test]}}
  clients_listen: 127.0.0.1:8002
  advertise_url: http://host.docker.internal:8002/
  deerflow_dir: deer
  deerflow_claims: {data: deer-home, data_sub_path: ., skills: deer-skills, skills_sub_path: "users/{user_id}"}
  kubernetes: {kubeconfig: kube.yaml, context: "me@lab", namespace: sandboxes, policy_lease: 2m}
