description: OpenAI's Codex
image: node:22
needs: [npm, bash, git]
command: [codex, --dangerously-bypass-approvals-and-sandbox]
headless: [exec, e, review]
state: [~/.codex]
settings: [~/.codex/config.toml, ~/.codex/AGENTS.md, ~/.codex/prompts, ~/.codex/rules, ~/.codex/skills, ~/.agents/skills]
sandbox:
  setup:
    - npm install -g @openai/codex@0.177.3
  network:
    presets: [npm, apt]
    upload_limit: 100m
    hosted_tools: ask
    quiet_domains: [raw.githubusercontent.com] # for a tip of the day
keys:
  - env: OPENAI_API_KEY
    hosts: [api.openai.com]
    files:
      # The built-in provider takes no key from the environment.
      - path: /etc/codex/config.toml
        text: |
          model_provider = "sallyport"
          model_providers.sallyport = {name = "OpenAI", base_url = "https://api.openai.com/v1", env_key = "OPENAI_API_KEY"}
          developer_instructions = {{quoted note}}
          web_search = "disabled"
          check_for_update_on_startup = false
          analytics.enabled = false
          features = {plugins = false, api_key_model_discovery = false, daemon_auto_start = false, enable_request_compression = false, image_generation = false}
          projects."/workspace".trust_level = "trusted"
    sandbox:
      network:
        requests:
          - {host: api.openai.com, methods: [POST], paths: [/v1/responses, /v1/responses/compact]}
login:
  how: choose "Sign in with Device Code"
  kept: [~/.codex/auth.json]
  files:
    # The built-in provider opens a websocket, whose messages hosted_tools cannot judge.
    - path: /etc/codex/config.toml
      text: |
        model_provider = "sallyport"
        model_providers.sallyport = {name = "OpenAI", requires_openai_auth = true, supports_websockets = false}
        cli_auth_credentials_store = "file"
        developer_instructions = {{quoted note}}
        web_search = "disabled"
        check_for_update_on_startup = false
        analytics.enabled = false
        features = {plugins = false, apps = false, daemon_auto_start = false, enable_request_compression = false, image_generation = false}
        projects."/workspace".trust_level = "trusted"
  sandbox:
    network:
      allow_domains: [auth.openai.com, chatgpt.com]
      upload_limits: [{host: chatgpt.com, limit: none}]
      requests:
        - {host: auth.openai.com, methods: [POST], paths: [/oauth/token, /oauth/revoke, /api/accounts/deviceauth/usercode, /api/accounts/deviceauth/token]}
        - {host: chatgpt.com, methods: [POST], paths: [/backend-api/codex/responses, /backend-api/codex/responses/compact]}
        - {host: chatgpt.com, methods: [GET], paths: [/backend-api/codex/models, "/backend-api/wham/{accounts/check,config/bundle,profiles/me,settings/user,usage}"]}
