# nightsmith dag -f graph.yaml
dag_id: export
validate: npm test
merge: auto
tasks:
  - id: model
    prompt: Add an Export record, with a status and a format
  - id: csv
    depends_on: model
    prompt: Write exports as CSV
  - id: pdf
    depends_on: model
    prompt: Write exports as PDF
    model: opus
  - id: page
    depends_on: [csv, pdf]
    prompt: Add a page that offers both formats
