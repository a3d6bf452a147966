# nightsmith plan GOAL -f plan.yaml
milestones:
  - title: Accounts
    verification: A new user can sign up, sign out and sign in again
    slices:
      - title: Storage
        features:
          - id: users
            title: Keep users in a table
            description: Email and password hash, with a migration.
            acceptance: Two users cannot share an email
      - title: Pages
        features:
          - title: Sign-up page
            validate: npm test -- signup
          - title: Sign-in page
    assertions:
      - assertion: No password is stored or logged as it was typed
        features: [users]
      - assertion: A wrong email and a wrong password give the same message
