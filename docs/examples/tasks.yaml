# Several tasks, accepted together or not at all.
- id: add-index
  prompt: Add a migration that indexes orders by customer
  project: shop
  validate: make test

- prompt: Describe the order tables in docs/schema.md
  project: shop
  template: doc-gen
  depends_on: [add-index]
