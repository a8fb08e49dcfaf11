description: Claude Code
image: node:22
needs: [npm, bash, git]
command: [claude, --dangerously-skip-permissions]
headless: [-p, --print]
state: [~/.claude]
settings: [~/.claude/settings.json, ~/.claude/CLAUDE.md, ~/.claude/rules, ~/.claude/skills, ~/.claude/agents, ~/.claude/commands, ~/.claude/output-styles, ~/.claude/keybindings.json]
files:
  - {path: /etc/claude-code/CLAUDE.md, text: "{{note}}"}
  - path: /etc/claude-code/managed-settings.json
    text: |
      {"skipDangerousModePermissionPrompt": true, "sandbox": {"enabled": false}}
  - path: ~/.claude/.claude.json
    once: true
    text: |
      {"hasCompletedOnboarding": true, "projects": {"/workspace": {"hasTrustDialogAccepted": true}}}
sandbox:
  setup:
    - npm install -g @anthropic-ai/claude-code@2.1.358
  environment:
    CLAUDE_CONFIG_DIR: /.agent-state/.claude
    CLAUDE_SECURESTORAGE_CONFIG_DIR: /.agent-login
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    IS_SANDBOX: "1"
  network:
    presets: [npm, apt]
    upload_limit: 100m
    hosted_tools: ask
    requests:
      - {host: api.anthropic.com, methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens]}
      - {host: api.anthropic.com, methods: [GET, HEAD], paths: [/api/web/domain_info, /api/hello, /api/claude_code/settings, /api/claude_code/policy_limits]}
keys:
  - env: ANTHROPIC_API_KEY
    hosts: [api.anthropic.com]
    # Claude asks whether to use a key from this variable, but not one from a helper.
    through: [sh, /etc/claude-code/with-key]
    files:
      - path: /etc/claude-code/with-key
        text: |
          export CLAUDE_KEY="$ANTHROPIC_API_KEY"
          unset ANTHROPIC_API_KEY
          exec "$@"
      - path: /etc/claude-code/managed-settings.json
        text: |
          {"skipDangerousModePermissionPrompt": true, "sandbox": {"enabled": false}, "apiKeyHelper": "printenv CLAUDE_KEY || printenv ANTHROPIC_API_KEY"}
  # What "claude setup-token" prints.
  - env: CLAUDE_CODE_OAUTH_TOKEN
    hosts: [api.anthropic.com]
login:
  how: type /login
  sandbox:
    network:
      allow_domains: [api.anthropic.com, platform.claude.com]
      upload_limits: [{host: api.anthropic.com, limit: none}]
      requests:
        - {host: api.anthropic.com, methods: [GET], paths: [/api/oauth/profile, /api/oauth/usage, /api/oauth/claude_cli/roles, /api/claude_cli_profile]}
        - {host: platform.claude.com, methods: [POST], paths: [/v1/oauth/token]}
        - {host: platform.claude.com, methods: [GET], paths: [/v1/oauth/hello]}
