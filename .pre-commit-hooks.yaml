- id: gridproof
  name: gridproof
  description: Prove Pallas kernel specs safe over the whole grid
  entry: gridproof check
  language: python
  files: '(^|/)specs/.*\.(toml|json)$|\.gridproof\.(toml|json)$'
  # One call already uses every core.
  require_serial: true
