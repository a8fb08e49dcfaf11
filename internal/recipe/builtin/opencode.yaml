description: OpenCode
image: node:22
needs: [npm, bash, git, rg]
command: [opencode]
headless: [run]
state: [~/.local/share/opencode, ~/.local/state/opencode, ~/.config/opencode]
settings: [~/.config/opencode/opencode.json, ~/.config/opencode/opencode.jsonc, ~/.config/opencode/tui.json, ~/.config/opencode/AGENTS.md, ~/.config/opencode/agents, ~/.config/opencode/commands, ~/.config/opencode/skills, ~/.agents/skills]
files:
  - {path: /etc/opencode/SANDBOX.md, text: "{{note}}"}
  # With its own provider on, it would send the prompt to opencode.ai when it has no key.
  - path: /etc/opencode/opencode.json
    text: |
      {"permission": "allow", "share": "disabled", "disabled_providers": ["opencode"], "instructions": ["/etc/opencode/SANDBOX.md"]}
sandbox:
  setup:
    - npm install -g opencode-ai@1.19.5
  environment:
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  network:
    presets: [npm, apt]
    upload_limit: 100m
    hosted_tools: ask
keys:
  - env: ANTHROPIC_API_KEY
    hosts: [api.anthropic.com]
    sandbox:
      network:
        requests:
          - {host: api.anthropic.com, methods: [POST], paths: [/v1/messages]}
  - env: OPENAI_API_KEY
    hosts: [api.openai.com]
    sandbox:
      network:
        requests:
          - {host: api.openai.com, methods: [POST], paths: [/v1/responses]}
  - env: GOOGLE_GENERATIVE_AI_API_KEY
    hosts: [generativelanguage.googleapis.com]
    sandbox:
      network:
        requests:
          - {host: generativelanguage.googleapis.com, methods: [POST], paths: ["/v1beta/models/*:{generateContent,streamGenerateContent}"]}
login:
  how: type /connect, and choose OpenAI's headless login
  kept: [~/.local/share/opencode/auth.json]
  sandbox:
    network:
      allow_domains: [auth.openai.com, chatgpt.com]
      upload_limits: [{host: chatgpt.com, limit: none}]
      requests:
        - {host: auth.openai.com, methods: [POST], paths: [/oauth/token, /api/accounts/deviceauth/usercode, /api/accounts/deviceauth/token]}
        - {host: chatgpt.com, methods: [POST], paths: [/backend-api/codex/responses]}
