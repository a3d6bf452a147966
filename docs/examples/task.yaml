# nightsmith submit -f task.yaml, or drop it in tasks/inbox/
prompt: |
  Two requests that refresh an expired JWT at the same time log the user out.
  Make the second wait for the first, and add a test for it.
project: ~/code/api
validate: npm test
priority: high
max_iterations: 3
copy: [.env]
params:
  timeout_minutes: 20
