# ~/.nightsmith/config/nightsmith.yaml
workspace:
  projectsDir: ~/code

engine:
  concurrency: 2
  permissionMode: autonomous
  passEnv: [DATABASE_URL]
  approvalGates:
    requireApproval:
      - template: project-init

taskDefaults:
  model: auto
  maxIterations: 4
  maxCostUsd: 5
  budget: { dailyUsd: 20, monthlyUsd: 200 }
  fallback: codex

schedules:
  - { name: tidy, cron: "0 6 * * *", template: heartbeat }

agents:
  aider:
    command: aider --yes --message-file "$NIGHTSMITH_PROMPT_FILE"

projects:
  api:
    validate: npm run lint && npm test
    setup: npm ci && npm run codegen
    copy: [.env, certs/*.pem]
