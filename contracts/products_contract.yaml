contract_version: "1.0.0"
dataset: products
owner: data-engineering@kiosko
description: What the stores sell.
source:
  files: products.csv
schema:
  - {name: product_id, type: string, nullable: false, unique: true, classification: internal}
  - {name: product_name, type: string, nullable: false, classification: public}
  - {name: category, type: string, nullable: false, allowed: [beverages, snacks, electronics], classification: public}
  - {name: unit_cost, type: decimal, nullable: false, minimum: 0, description: What one unit costs the chain.}
  - {name: reference_price, type: decimal, nullable: false, exclusive_minimum: 0, description: The list price.}
on_violation: reject
shared: true
