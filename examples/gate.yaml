# yaml-language-server: $schema=../docs/rules.schema.json
# Try it: icegauge load shop/orders examples/orders --create --rules examples/gate.yaml --quarantine shop/orders_bad
rules:
  - {check: unique, column: order_id}
  - {check: range, column: total, min: 0}
