description: bash, with no agent
image: node:22
needs: [bash, git]
command: [bash]
headless: [-c]
sandbox:
  network:
    presets: [npm, apt]
    upload_limit: 100m
    hosted_tools: ask
