# ~/.nightsmith/config/nightsmith.yaml
workspace:
  projectsDir: ~/code

engine:
  concurrency: 2
  permissionMode: autonomous
  passEnv: [DATABASE_URL]

taskDefaults:
  model: sonnet
  maxIterations: 4

agents:
  aider:
    command: aider --yes --message-file "$NIGHTSMITH_PROMPT_FILE"

projects:
  api:
    validate: npm run lint && npm test
    setup: npm ci && npm run codegen
    copy: [.env, certs/*.pem]
