description: Google's Gemini CLI
image: node:22
needs: [npm, bash, git]
command: [gemini, --approval-mode=yolo, --skip-trust]
headless: [-p, --prompt]
state: [~/.gemini]
settings: [~/.gemini/settings.json, ~/.gemini/GEMINI.md, ~/.gemini/commands, ~/.gemini/skills, ~/.gemini/agents, ~/.agents/skills]
files:
  - {path: ~/.gemini/SANDBOX.md, text: "{{note}}"}
  - path: /etc/gemini-cli/system-defaults.json
    text: |
      {"context": {"fileName": ["GEMINI.md", "SANDBOX.md"]}}
sandbox:
  setup:
    # Its scripts only compile optional modules, with headers from Node's own site.
    - npm install -g --ignore-scripts @google/gemini-cli@0.72.0
  environment:
    GEMINI_CLI_TRUST_WORKSPACE: "true"
    GEMINI_SANDBOX: "false"
    NO_BROWSER: "true"
  network:
    presets: [npm, apt]
    upload_limit: 100m
    hosted_tools: ask
keys:
  - env: GEMINI_API_KEY
    hosts: [generativelanguage.googleapis.com]
    files:
      # This file overrides the settings that a user copies in.
      - path: /etc/gemini-cli/settings.json
        text: |
          {"security": {"auth": {"selectedType": "gemini-api-key"}},
           "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
           "privacy": {"usageStatisticsEnabled": false}}
    sandbox:
      network:
        requests:
          - {host: generativelanguage.googleapis.com, methods: [POST], paths: ["/v1beta/models/*:{generateContent,streamGenerateContent,countTokens}"]}
login:
  how: open the link that it shows, and paste the code
  kept: [~/.gemini/oauth_creds.json]
  files:
    - path: /etc/gemini-cli/settings.json
      text: |
        {"security": {"auth": {"selectedType": "oauth-personal"}},
         "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
         "privacy": {"usageStatisticsEnabled": false}}
  sandbox:
    network:
      allow_domains: [oauth2.googleapis.com, www.googleapis.com, cloudcode-pa.googleapis.com]
      upload_limits: [{host: cloudcode-pa.googleapis.com, limit: none}]
      requests:
        - {host: oauth2.googleapis.com, methods: [POST], paths: [/token, /tokeninfo]}
        - {host: www.googleapis.com, methods: [GET], paths: [/oauth2/v2/userinfo]}
        - {host: cloudcode-pa.googleapis.com, paths: ["/v1internal:*", "/v1internal/operations/**"]}
