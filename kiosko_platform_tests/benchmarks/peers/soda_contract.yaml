dataset: shop/main/orders
variables:
  ARRIVAL:
  FEWEST:
  MOST:
columns:
  - name: order_id
    checks:
      - missing: {name: completeness}
  - name: store_id
    checks:
      - missing: {name: completeness}
      - invalid:
          name: consistency
          valid_reference_data: {dataset: shop/main/stores, column: store_id}
  - name: product_id
    checks:
      - missing: {name: completeness}
      - invalid:
          name: consistency
          valid_reference_data: {dataset: shop/main/products, column: product_id}
  - name: quantity
    checks:
      - missing: {name: completeness}
      - invalid: {name: validity, valid_min: 1}
  - name: unit_price
    checks:
      - missing: {name: completeness}
      - invalid: {name: validity, valid_min: 0}
  - name: order_ts
    checks:
      - missing: {name: completeness}
checks:
  # Soda's own duplicate check counts only the surplus rows, where every row that shares a key must count.
  - metric:
      name: uniqueness
      query: |
        select coalesce(sum(n), 0) from (
          select count(*) as n from orders where order_id is not null group by order_id having n > 1
        )
      threshold: {must_be: 0}
  - failed_rows:
      name: validity
      qualifier: future
      expression: order_ts > timestamp '${var.ARRIVAL}' + interval 5 minutes
  - metric:
      name: accuracy
      qualifier: price
      query: |
        select count(*) from orders join products using (product_id)
        where abs(unit_price - reference_price) * 2 > reference_price
      threshold: {must_be: 0}
  - freshness:
      name: freshness
      column: order_ts
      now_variable: ARRIVAL
      threshold: {unit: hour, must_be_less_than_or_equal: 24}
  - row_count:
      name: volume
      threshold:
        must_be_between:
          greater_than_or_equal: ${var.FEWEST}
          less_than_or_equal: ${var.MOST}
