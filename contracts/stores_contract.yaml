contract_version: "1.0.0"
dataset: stores
owner: data-engineering@kiosko
description: The chain's stores.
source:
  files: stores.csv
schema:
  - {name: store_id, type: string, nullable: false, unique: true, classification: internal}
  - {name: store_name, type: string, nullable: false, classification: public}
  - {name: city, type: string, nullable: false, classification: public}
on_violation: reject
scope: {tenant: store_id}
